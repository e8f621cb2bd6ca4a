# Turns `heapledger run --help` into the table of doc/options.md.
BEGIN { printf "| Variable | Default | Meaning |\n|---|---|---|" }

$NF ~ /^HEAPLEDGER_.*=/ {
    split($NF, parts, "=")
    printf "%s\n| `%s` | `%s` |", rows++ ? " |" : "", parts[1], parts[2]
    in_row = 1
    next
}

in_row && sub(/^      /, " ") { printf "%s", $0; next }

{ in_row = 0 }

END { print " |" }
