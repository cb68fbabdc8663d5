use crate::Folder;

const SQUARES: &str = include_str!("../../../examples/squares.qasm");

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("squares.qasm", SQUARES);
    folder
}

#[test]
fn code_survives_every_form() {
    let folder = folder();
    folder.ok("asm squares.qasm -o a.bin");
    let hex = folder.ok("asm squares.qasm");
    folder.write("a.hex", format!("\u{feff}/*/ 0x1, */ {}// 0x2", hex.replace('\n', " // a comment\r\n")));
    assert_eq!(folder.ok("disasm a.hex"), folder.ok("disasm a.bin"));
    folder.ok("disasm a.bin --words -o b.qasm");
    folder.ok("asm b.qasm -o b.bin");
    assert_eq!(folder.read("a.bin"), folder.read("b.bin"));
}

#[test]
fn an_object_is_disassembled_and_keeps_the_rules() {
    let folder = folder();
    folder.ok("compile saxpy.cl -o saxpy.o");
    let text = folder.ok("disasm saxpy.o");
    assert!(text.contains("# saxpy") && text.contains("fmul") && !text.contains("flip"), "{text}");
    assert!(folder.pipe("asm -", text.as_bytes()).status.success());
}

#[test]
fn bad_code_is_named_and_loses_nothing() {
    let folder = folder();
    folder.write("old.bin", "old");
    folder.write("typo.qasm", "nop\nadd r0, r9, 1");
    folder.write("hazard.qasm", "mov ra0, r0\n\nmov r0, ra0");
    folder.write("bad.hex", "0x1,\n0xg");
    folder.fails("asm typo.qasm -o old.bin", "typo.qasm:2: `r9` is not a register");
    folder.fails("asm hazard.qasm -o old.bin", "hazard.qasm:3: `mov r0, ra0`: a register of file A or B");
    folder.fails("asm squares.qasm -o squares.qasm", "is the input");
    folder.fails("disasm old.bin", "3 bytes are not a whole number");
    folder.fails("disasm bad.hex", "bad.hex: line 2");
    assert_eq!(folder.read("old.bin"), b"old");
    assert_eq!(folder.ok("asm hazard.qasm --no-check").lines().count(), 2);
}

#[test]
fn emulate_shows_memory_and_counts() {
    let folder = folder();
    let text = folder.ok("emulate squares.qasm -u 0x100000 -m 0x100000=zeros:16 --show 0x100000");
    assert!(text.starts_with("0x100000 = [0, 1, 4, 9,") && text.contains("instructions  9\n"), "{text}");

    folder.write("image.bin", [[0x40, 0x10, 0, 0], [0; 4]].concat().repeat(64));
    let json = folder.ok("emulate squares.qasm -m 0x1000=@image.bin --code-address 0x1100 -u @0x1000 --save 0x1000=out.bin --json --profile");
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!((&report["instructions"], &report["profile"][0]["address"]), (&9.into(), &0x1100.into()));
    assert!(report["stalls"]["dma_store"].as_u64() > Some(0));
    assert_eq!(folder.read("out.bin")[0x40 + 4 * 15], 225);
}

#[test]
fn emulate_stops_at_a_fault_or_a_limit() {
    let folder = folder();
    folder.fails(
        "emulate squares.qasm -u 0x100000 -m 0x100000=zeros:15",
        "`mov vw_addr, unif`: a DMA store at 0x0010003c",
    );
    folder.fails("emulate squares.qasm", "a uniform read");
    folder.fails("emulate squares.qasm -u 1 -u 2 -n 3", "3 QPUs need one --uniforms or 3");
    folder.fails("emulate squares.qasm -m 0=zeros:4 -m 8=zeros:4", "overlaps");
    folder.write("forever.qasm", "top: brr -, r:top\nnop\nnop\nnop");
    folder.fails("emulate forever.qasm --max-slots 1000", "longer than --max-slots");
    folder.write("raised.qasm", "srel -, 0\nthrend\nnop\nnop");
    folder.fails("emulate raised.qasm --strict", "a semaphore above 0");
    folder.ok("emulate raised.qasm --strict --allow raised-semaphore");
}

#[test]
fn the_tools_serve_the_pi_4_and_5() {
    let folder = folder();
    folder.write("v3d.qasm", include_str!("../../../examples/squares-v3d.qasm"));
    for board in ["pi4", "pi5"] {
        folder.ok(&format!("asm v3d.qasm --board {board} -o {board}.bin"));
        assert!(folder.ok(&format!("disasm {board}.bin --board {board}")).contains("add tmua, rf5, rf6\n"));
        let run = format!("emulate {board}.bin --board {board} --strict -u 0x100000 -m 0x100000=zeros:16");
        let text = folder.ok(&format!("{run} --groups 2,3 --group-size 32 --four-threads --show 0x100000 --profile"));
        assert!(text.starts_with("0x100000 = [0, 1, 4, 9,") && text.contains("instructions  72\n"), "{text}");
        assert!(text.contains("12  tmuwt -; thrsw") && text.contains(&format!("modelled for {board}")), "{text}");
        folder.fails(&run.replace("zeros:16", "zeros:15"), "`add tmua, rf5, rf6`: a store at 0x0010003c");
        folder.fails(&format!("{run} --group-size 257"), "1 to 256 work-items");
        folder.fails(&format!("{run} --groups 1,1,1,1"), "three numbers at most");
        folder.fails(&format!("{run} -n 2"), "takes no --qpus");
        folder.fails(&format!("{run} --allow eviction"), "has no rule `eviction`");
    }
    assert_ne!(folder.read("pi4.bin"), folder.read("pi5.bin"));
    folder.fails("emulate squares.qasm --groups 2", "need --board pi4 or pi5");
    folder.write("forever.qasm", "top: b top\nnop\nnop\nldunif");
    folder.fails("asm forever.qasm --board pi5", "forever.qasm:4: `nop; ldunif`: the main uniform stream");
    folder.write("forever.qasm", "top: b top\nnop\nnop\nnop");
    folder.fails("emulate forever.qasm --board pi5 --max-slots 1000", "longer than --max-slots");
    folder.write("old.o", include_bytes!("../stored/saxpy-format-1.o"));
    folder.fails("disasm old.o --board pi4", "for the Pi 0 to 3");
}
