# On a Pi 4 or 5, stores the squares of 0 to 15 at the address in the first uniform.
#   quadrille emulate examples/squares-v3d.qasm --board pi5 -u 0x100000 -m 0x100000=zeros:16 --show 0x100000

    eidx rf4; ldunifrf.rf5
    shl rf6, rf4, 2; umul24 tmud, rf4, rf4
    add tmua, rf5, rf6
    tmuwt -; thrsw                  # with no pair of thrsw before it, this one ends the program
    nop
    nop
