# Reads lines of: group, workload, server, rate, and any details. Of several rounds, the one with the
# median rate counts. The other scripts here print what this has read.

{
  key = $1 SUBSEP $2 SUBSEP $3
  if (!(key in rounds)) order[++keys] = key
  # Kept sorted by rate.
  for (i = ++rounds[key]; i > 1 && rates[key, i - 1] > $4 + 0; i--) {
    rates[key, i] = rates[key, i - 1]
    details[key, i] = details[key, i - 1]
  }
  rates[key, i] = $4 + 0
  details[key, i] = ""
  for (field = 5; field <= NF; field++) details[key, i] = details[key, i] " " $field " |"
}

function middle(key) { return int((rounds[key] + 1) / 2) }
function rate(key) { return rates[key, middle(key)] }
