# Stores the squares of 0 to 15 at the address in the first uniform.
#   quadrille emulate examples/squares.qasm --board pi3b -u 0x100000 -m 0x100000=zeros:16 --show 0x100000

    ldi vw_setup, 0x1a00            # write 32-bit rows, from VPM row 0
    mul24 vpm, elem_num, elem_num
    ldi vw_setup, 0x80904000        # store one row of 16 words
    mov vw_addr, unif
    read vw_wait
    mov irq, 1
    thrend
    nop
    nop
