#!/bin/bash
# unsequenced_exchange.sh FOLDER...
# Fails if a source has `std::exchange(x, v) != x`, or the like with another comparison or with the
# operands swapped. C++ does not say which operand is evaluated first, so `x` may be read before or
# after the exchange. Neither GCC nor Clang warns about it.
variable='[\w.>-]+'
value='(?<value>(?:[^()]++|\((?&value)\))*)'
compare='\s*(?:[!=<>]=|\s[<>]\s)\s*'
status=0
for pattern in "std::exchange\(($variable),$value\)$compare\1(?![\w(.[-])" \
  "(?<![\w.>])($variable)${compare}std::exchange\(\1,"; do
  grep -rPzl --include='*.cc' --include='*.h' "$pattern" "$@"
  [[ $? == 1 ]] || status=1 # grep exits 1 if it ran and found nothing.
done
exit $status
