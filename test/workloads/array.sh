#!/bin/bash
# Fill an array. The shell allocates for every word that it expands.
items=()
for ((i = 0; i < 100000; i++)); do
    items[i]="item $i"
done
((${#items[@]} == i)) && echo ok
