"""Makes a man page from Markdown, with lowdown. Three kinds of line include text from elsewhere.

@docs PAGE [SECTION]  a page of the manual without its title, or one of its sections
@commands PROGRAM     every command that `PROGRAM help --json` lists
@options PROGRAM      the options that `PROGRAM --help` lists
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

MAN_PAGES = {"mapctl.md": "mapctl(1)", "settings.md": "mapperd.toml(5)"}
LOWDOWN = ["lowdown", "-Tman", "--out-no-smarty", "--parse-no-autolink", "--parse-no-intraemph",
           "--parse-no-metadata", "--parse-no-super", "--nroff-no-skiphtml"]
# No hyphenation, code in bold, and the plain - and ' that a shell takes.
ROFF_SETTINGS = [".nr HY 0", ".nh", ".ad l", ".ftr C B", ".ftr CB B",
                 r".char - \-", r".char ' \(aq"]


def definition(term: str, *paragraphs: str) -> str:
    return term + "".join(f"\n: {text}" for text in paragraphs) + "\n"


def table_as_definitions(table: re.Match[str]) -> str:
    """The manual's cells are too long to stand side by side in a terminal."""
    head, _, *rows = [[cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)]
                      [1:-1] for line in table[0].splitlines()]
    return "\n".join(
        definition(f"{head[0]} {term}" if term.isdigit() else term,
                   *(cell if len(cells) == 1 or name == "Meaning" else f"{name}: {cell}"
                     for name, cell in zip(head[1:], cells)))
        for term, *cells in rows)


def link_as_text(link: re.Match[str]) -> str:
    target = link["target"]
    if link["image"]:
        return ""
    if not target or target.startswith("../"):  # This page, or the source tree.
        return link["label"]
    return f"{link['label']} ({MAN_PAGES.get(target, target)})"


class Includes:
    def __init__(self, docs: Path, programs: Path) -> None:
        self.docs_folder = docs
        self.programs = programs

    def expand(self, line: re.Match[str]) -> str:
        return "\n".join(getattr(self, line[1])(*line[2].split(maxsplit=1)))

    def docs(self, name: str, section: str = "") -> Iterator[str]:
        text = (self.docs_folder / name).read_text(encoding="utf-8").split("\n", 1)[1]
        if section:
            found = re.search(rf"^## {re.escape(section)}\n.*?(?=^## |\Z)", text, re.M | re.S)
            if not found:
                sys.exit(f"make_page.py: {name} has no section '{section}'")
            text = found[0]
        yield text

    def commands(self, program: str) -> Iterator[str]:
        for group in json.loads(self.run(program, "help", "--json"))["groups"]:
            for command in group["commands"]:
                yield f"### `{command['usage']}`\n\n{command['summary']}.\n"
                for parameter in command["parameters"]:
                    yield definition(f"`{parameter['heading']}`", parameter["meaning"] + ".")
                for example in command["examples"]:
                    yield f"```\n# {example['purpose']}\n{example['line']}\n```\n"

    def options(self, program: str) -> Iterator[str]:
        options = re.findall(r"^  (-\S+(?: \S+)?)\s{2,}(.+)", self.run(program, "--help"), re.M)
        if not options:
            sys.exit(f"make_page.py: `{program} --help` lists no option")
        for heading, meaning in options:
            yield definition(f"`{heading.replace(',', ', ')}`", meaning + ".")

    def run(self, program: str, *arguments: str) -> str:
        return subprocess.check_output([self.programs / program, *arguments], encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("page", type=Path, help="NAME.SECTION")
    parser.add_argument("--docs", type=Path, required=True)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--version", required=True)
    call = parser.parse_args()

    text = call.source.read_text(encoding="utf-8")
    text = re.sub(r"^@(\w+) (.*)", Includes(call.docs, call.programs).expand, text, flags=re.M)
    text += "\nThe pages whose names end in .md are in share/doc/mapperd.\n"
    text = re.sub(r"(^\|.*\n)+", table_as_definitions, text, flags=re.M)
    text = re.sub(r"(?P<image>!?)\[(?P<label>[^\[\]]+)\]\((?P<target>[^)#]*)[^)]*\)",
                  link_as_text, text)
    text = re.sub(r"^## (.*)", lambda title: "# " + title[1].replace("`", "").upper(), text,
                  flags=re.M)
    roff = subprocess.check_output(LOWDOWN, input=text, encoding="utf-8")
    title = f'.TH {call.page.stem.upper()} {call.page.suffix[1:]} "" "mapperd {call.version}"'
    call.page.write_text("\n".join([title, *ROFF_SETTINGS, roff]), encoding="utf-8")


if __name__ == "__main__":
    main()
