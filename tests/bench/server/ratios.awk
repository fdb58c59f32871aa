# A Markdown table of the rate of `server`, and its ratio to that of `peer`: a row for each workload,
# and a column for each group. If `points` names a file, the ratios also go there, for a plot.

function plot(text) { if (points) printf "%s", text >points }

END {
  for (k = 1; k <= keys; k++) {
    split(order[k], parts, SUBSEP)
    if (parts[3] != server || !((parts[1] SUBSEP parts[2] SUBSEP peer) in rounds)) continue
    if (!has_group[parts[1]]++) groups[++columns] = parts[1]
    if (!has_workload[parts[2]]++) workloads[++rows] = parts[2]
  }
  if (!rows) {
    print "nothing was measured on both " server " and " peer >"/dev/stderr"
    exit 1
  }
  heading = "| Workload |"
  rule = "|---|"
  plot("workload")
  for (c = 1; c <= columns; c++) {
    heading = heading " " groups[c] " |"
    rule = rule "--:|"
    plot("\t" groups[c])
  }
  print heading "\n" rule
  for (r = 1; r <= rows; r++) {
    line = "| " workloads[r] " |"
    plot("\n" workloads[r])
    for (c = 1; c <= columns; c++) {
      cell = groups[c] SUBSEP workloads[r] SUBSEP
      ratio = (cell server) in rounds ? rate(cell server) / rate(cell peer) : ""
      line = line (ratio == "" ? " |" : sprintf(" %.2fx (%d) |", ratio, rate(cell server)))
      plot("\t" (ratio == "" ? "NaN" : ratio))
    }
    print line
  }
  plot("\n")
}
