# Draws the plots of docs/validation.md. ValidationTable::add_point writes the data files. Each line has a series name,
# an x value and two y values, which are usually the reference figure and Verbatim's.
set terminal svg size 900,620 font "sans-serif,13" background "white" noenhanced
set border 3
set tics nomirror
set grid linecolor "#cccccc"
set key top left Left reverse samplen 2
do for [n=1:6] { set linetype n linecolor rgb word("#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #555555", n) linewidth 2 }
rows(file, series) = sprintf("< grep -F '\"%s\"' %s.dat", series, file)

set output "theory.svg"
set multiplot layout 2,2 title "Lines are theory, and points Verbatim"
set yrange [0:*]
set logscale x 2
set xlabel "Credits, in packets"; set ylabel "Gb/s"
plot for [n=1:2] rows("credits", word("500 5000", n)." ns") using 2:3 with lines linetype n notitle, \
     for [n=1:2] rows("credits", word("500 5000", n)." ns") using 2:4 linetype n pointtype 7 title word("500 5000", n)." ns"
set xlabel "ECMP: flows"; set ylabel "Uplinks in use"
plot for [n=1:2] rows("ecmp", word("4 8", n)." uplinks") using 2:3 with lines linetype n notitle, \
     for [n=1:2] rows("ecmp", word("4 8", n)." uplinks") using 2:4 linetype n pointtype 7 title "of ".word("4 8", n)
unset logscale
set xlabel "M/D/1: load"; set ylabel "Mean wait, ns"
plot "md1.dat" using 2:3 with lines notitle, "" using 2:4 linetype 1 pointtype 7 notitle
set xlabel "VOQ: egress buffer, in packets"; set ylabel "Gb/s"
plot "voq-buffer.dat" using 2:3 with lines notitle, "" using 2:4 linetype 1 pointtype 7 notitle
unset multiplot

set terminal svg size 900,340 font "sans-serif,13" background "white" noenhanced
set output "ns3.svg"
set logscale x
set xlabel "ns-3's mean completion time, us"; set ylabel "Verbatim's error, %"
set yrange [-10:10]
plot for [n=1:2] rows("ns3", word("PFC DCQCN", n)) using 3:(100*($4/$3-1)) linetype n pointtype 7 title word("PFC DCQCN", n)

set output "hardware.svg"
set multiplot layout 1,2 title "Lines are published, and points Verbatim"
set logscale x 2
set format x "%.0b %BB"
set xtics 32
set xlabel "Message"; set ylabel "Latency, us"
set logscale y; set yrange [1:1000]
array latency[3] = ["Loom ib_write_lat", "Loom ib_read_lat", "Azure HC ib_send_lat -I 0"]
file(n) = n < 3 ? "hardware" : "hardware-shown"
plot for [n=1:3] rows(file(n), latency[n]) using 2:3 with lines linetype n notitle, \
     for [n=1:3] rows(file(n), latency[n]) using 2:4 linetype n pointtype 7 pointsize 0.6 title latency[n]
unset logscale y; set yrange [0:270]; set ylabel "Gb/s"
array bandwidth[3] = ["AKS ib_write_bw", "charlie0129 ib_send_bw", "Azure HC ib_send_bw"]
plot for [n=1:3] rows("hardware-shown", bandwidth[n]) using 2:3 with lines linetype n notitle, \
     for [n=1:3] rows("hardware-shown", bandwidth[n]) using 2:4 linetype n pointtype 7 pointsize 0.6 title bandwidth[n]
unset multiplot

unset logscale
unset xlabel
set format x "%g"
set xtics autofreq
set style data histogram
set style fill solid
set yrange [0:*]
set output "dcqcn.svg"
set ylabel "Median Gb/s"
plot "unfairness.dat" using 3:xticlabels(1) title "PFC alone", "" using 4 title "With DCQCN"

set output "fabrics.svg"
set multiplot layout 1,2
set xtics rotate by 30 right
set ylabel "The victim's slowdown"
plot "fabrics.dat" using 3:xticlabels(1) notitle
set ylabel "Permutation, % of line rate"
plot "fabrics.dat" using 4:xticlabels(1) linetype 2 notitle
unset multiplot
