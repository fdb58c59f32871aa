# Markdown tables from lines of: group, workload, server, rate, and on the host also median and
# 99th-percentile latency and CPU time. Of several rounds, the one with the median rate counts.

{
  key = $1 SUBSEP $2 SUBSEP $3
  if (!(key in rounds)) order[++keys] = key
  # Kept sorted by rate.
  for (i = ++rounds[key]; i > 1 && rates[key, i - 1] > $4 + 0; i--) {
    rates[key, i] = rates[key, i - 1]
    details[key, i] = details[key, i - 1]
  }
  rates[key, i] = $4 + 0
  details[key, i] = $5 " | " $6 " | " $7
}

function middle(key) { return int((rounds[key] + 1) / 2) }
function rate(key) { return rates[key, middle(key)] }

function compare(label, group, workload, server, peer, target,    ours, theirs, verdict) {
  ours = rate(group SUBSEP workload SUBSEP server)
  theirs = rate(group SUBSEP workload SUBSEP peer)
  if (!ours || !theirs) {
    print "no measurement of " label " " workload >"/dev/stderr"
    exit 1
  }
  verdict = ours / theirs >= target ? "met" : "**missed**"
  printf "| %s | %s | %d | %d | %.2fx | %.2fx, %s |\n", label, workload, ours, theirs, ours / theirs, target, verdict
  printf "%s, %s\t%f\t%f\n", label, workload, ours / theirs, target >points
}

# A row for each workload and group, and a column for each server.
function lab_table(servers,    columns, count, c, k, parts, row, seen, cell) {
  count = split(servers, columns, " ")
  printf "\n| File system | Workload |"
  for (c = 1; c <= count; c++) printf " %s |", columns[c]
  printf "\n|---|---|"
  for (c = 1; c <= count; c++) printf "--:|"
  print ""
  for (k = 1; k <= keys; k++) {
    split(order[k], parts, SUBSEP)
    row = parts[1] SUBSEP parts[2]
    if (parts[1] !~ /^(tmpfs|ext4)/ || seen[row]++) continue
    printf "| %s | %s |", parts[1], parts[2]
    for (c = 1; c <= count; c++) {
      cell = row SUBSEP columns[c]
      printf " %s |", ((cell in rounds) ? rate(cell) : "")
    }
    print ""
  }
}

function host_table(    k, parts) {
  print "\n| Case | Workload | Server | A second | Median µs | 99% µs | Server CPU µs |"
  print "|---|---|---|--:|--:|--:|--:|"
  for (k = 1; k <= keys; k++) {
    split(order[k], parts, SUBSEP)
    if (parts[1] ~ /^(tmpfs|ext4)/) continue
    printf "| %s | %s | %s | %d | %s |\n", parts[1], parts[2], parts[3], rate(order[k]), details[order[k], middle(order[k])]
  }
}

END {
  print "| Comparison | Workload | Ours | Peer | Ratio | Target |"
  print "|---|---|--:|--:|--:|---|"
  split("read-1m write-1m read-4k write-4k", lab, " ")
  for (w = 1; w <= 4; w++) compare("Directory / kernel", "tmpfs", lab[w], "ours", "kernel", 1)
  for (w = 1; w <= 4; w++) compare("Proxy / kernel", "tmpfs", lab[w], "proxy", "kernel", w <= 2 ? 0.9 : 0.75)
  split("getattr read-4k write-4k read-1m", host, " ")
  for (w = 1; w <= 4; w++) compare("TCP / Ganesha", "cached", host[w], "ours", "ganesha", w <= 3 ? 2 : 1.1)
  lab_table("kernel ours proxy direct fileless")
  host_table()
}
