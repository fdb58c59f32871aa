# Prints each scalar of a JSON document as "dotted.path value". Arrays count from 0.
{
  rest = $0
  while (match(rest, /"([^"\\]|\\.)*"|[][{},]|[^][{},:" \t]+/)) {
    token = substr(rest, RSTART, RLENGTH)
    rest = substr(rest, RSTART + RLENGTH)
    if (token == "{" || token == "[") {
      prefix[depth + 1] = depth ? prefix[depth] key[depth] "." : ""
      depth++
      in_array[depth] = token == "["
      key[depth] = 0
      wants_key = !in_array[depth]
    } else if (token == "}" || token == "]") {
      depth--
    } else if (token == ",") {
      wants_key = !in_array[depth]
      if (in_array[depth]) key[depth]++
    } else {
      if (token ~ /^"/) token = substr(token, 2, length(token) - 2)
      if (wants_key) key[depth] = token
      else print prefix[depth] key[depth], token
      wants_key = 0
    }
  }
}
