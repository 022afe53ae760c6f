# Draws mpi-compare.dat: for two kinds of work, each peer's time over moor's, by message size.
set terminal svg size 880,340 font "sans-serif,13" background "white" noenhanced
set multiplot layout 1,2
set logscale xy 2
set xtics ("1 B" 1, "32 B" 32, "1 KiB" 2**10, "32 KiB" 2**15, "1 MiB" 2**20) nomirror
set ytics ("0.5" 0.5, "0.7" 0.7, "1" 1, "1.4" 1.4, "2" 2, "3" 3, "5" 5, "10" 10) nomirror
set yrange [*<0.7:2<*]
set border 3
set grid ytics linecolor "#dddddd" dashtype solid
set key top left Left reverse samplen 2
set datafile missing NaN
set ylabel "Times as long as with moor"
set for [peer = 1:4] linetype peer linewidth 2 pointsize 0.6 pointtype 3 + 2 * peer \
    linecolor rgb word("#0072b2 #56b4e9 #d55e00 #e69f00", peer)
set arrow from graph 0, first 1 to graph 1, first 1 nohead linewidth 1.5

do for [work in "ping-pong stream"] {
    set title work
    plot for [peer = 3:*] "mpi-compare.dat" \
        using (strcol(1) eq work ? $2 : NaN):(column(peer)) with linespoints title columnhead(peer)
    unset key
    unset ylabel
}
unset multiplot
