# A Markdown table with a row for each workload and server. `heading` names the rate and the details.

END {
  print "| Workload | Server | " heading " |"
  rule = "|---|---|"
  for (c = split(heading, names, "|"); c > 0; c--) rule = rule "--:|"
  print rule
  for (k = 1; k <= keys; k++) {
    split(order[k], parts, SUBSEP)
    printf "| %s | %s | %d |%s\n", parts[2], parts[3], rate(order[k]), details[order[k], middle(order[k])]
  }
}
