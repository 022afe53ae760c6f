# Reduces mpi-compare's figures (contestant, work, size, figure) to each contestant's best.
# `names` is the subject, then its peers. `format` is "table", or "columns" for the plot.
BEGIN { contestants = split(names, name, " ") }

NF == 4 && index(" " names " ", " " $1 " ") {
    row = $2 SUBSEP $3
    if (!(row in seen)) { seen[row]; rows[++count] = row; work[count] = $2; size[count] = $3 }
    if (!(($1, row) in best) || $4 < best[$1, row]) best[$1, row] = $4
}

function figure(value) {
    return sprintf(value < 10 ? "%.3f" : value < 1000 ? "%.1f" : "%.0f", value)
}

function table(    r, c, own, theirs) {
    print "Microseconds per message, unless stated. In brackets: " name[1] " over that column."
    printf "%-26s %9s %7s", "", name[1], "MB/s"
    for (c = 2; c <= contestants; c++) printf " %10s       ", name[c]
    print ""
    for (r = 1; r <= count; r++) {
        own = best[name[1], rows[r]]
        timed = work[r] != "start-up"
        printf "%-26s %9s %7s", work[r] ", " size[r] (timed ? " B" : ""),
            own ? figure(own) : "failed", own && timed ? sprintf("%.0f", size[r] / own) : ""
        for (c = 2; c <= contestants; c++) {
            theirs = best[name[c], rows[r]]
            if (theirs) printf " %10s (%4.2f)", figure(theirs), own / theirs
            else printf " %10s       ", "failed"
        }
        print ""
    }
}

# For each kind of work, the size and each peer's time over the subject's.
function columns(    r, c, own, theirs) {
    print "work bytes" substr(names, length(name[1]) + 1)
    for (r = 1; r <= count; r++) {
        own = best[name[1], rows[r]]
        printf "%s %s", work[r], size[r]
        for (c = 2; c <= contestants; c++) {
            theirs = best[name[c], rows[r]]
            printf " %s", own && theirs ? theirs / own : "NaN"
        }
        print ""
    }
}

END {
    if (count > 0 && format == "table") table()
    if (count > 0 && format == "columns") columns()
}
