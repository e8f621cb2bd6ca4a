# Turns the help of one command into its part of the man page.
function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/`/, "", text)
    return "\\&" text
}

sub(/^Usage: /, "") { print ".SS " escape($2); print "\\fB" escape($0) "\\fR"; next }

/^$/ { print ".PP"; next }

/^Examples?:$/ { print $0 "\n.RS 4\n.EX"; in_example = 1; next }

in_example { sub(/^  /, ""); print escape($0); next }

/^  [^ ]/ {
    sub(/^  /, "")
    gap = match($0, /  +/)
    print ".TP\n\\fB" escape(gap ? substr($0, 1, gap - 1) : $0) "\\fR"
    if (gap)
        print escape(substr($0, gap + RLENGTH)) ($NF ~ /^HEAPLEDGER_.*=/ ? "\n.br" : "")
    in_list = 1
    next
}

sub(/^ +/, "") { print escape($0); next }

{ print (in_list ? ".PP\n" : "") escape($0); in_list = 0 }

END { if (in_example) print ".EE\n.RE" }
