// Squeezes the buffers of a launch into 32 bits, by leaving out the addresses that are far from all of them.
//
// The map keeps order, alignment, and every distance within a buffer and its margins. The first span is the null
// pointer's, so small numbers stand for themselves, as do small negative ones. Every work-item writes the same values
// to the table, so none has to wait for another.

#define PAGE 0x8000

typedef struct {
    ulong address, bytes;
    // What it adds to the spans that start lower, and the number of the first of those addresses.
    ulong start, length, number;
} Span;

void __address_map_note(local Span *spans, uint index, ulong address, ulong bytes) {
    spans[index].address = address;
    spans[index].bytes = bytes;
}

static ulong low(local Span *span, ulong margin) {
    return (span->address > margin ? span->address - margin : 0) & -PAGE;
}

static ulong high(local Span *span, ulong margin) {
    return (span->address + span->bytes + margin) & -PAGE;
}

uint __address_map_narrow(local Span *spans, uint count, ulong address) {
    if (address >= -PAGE) return address;
    uint number = 0;
    for (uint i = 0; i < count; i++) {
        ulong covered = address > spans[i].start ? address - spans[i].start : 0;
        number += covered < spans[i].length ? covered : spans[i].length;
    }
    return number;
}

ulong __address_map_widen(local Span *spans, uint count, uint number) {
    ulong address = (int)number;
    for (uint i = 0; i < count; i++) {
        if (number - spans[i].number < spans[i].length) address = spans[i].start + (number - spans[i].number);
    }
    return address;
}

void __address_map_finish(local Span *spans, uint count) {
    ulong spare = ROOM;
    for (uint i = 0; i < count; i++) spare -= spans[i].bytes;
    ulong margin = (uint)spare / (2 * count) - PAGE;
    for (uint i = 0; i < count; i++) {
        ulong first = low(spans + i, margin), start = first, end = high(spans + i, margin);
        for (uint j = 0; j < count; j++) {
            ulong other = low(spans + j, margin), covered = high(spans + j, margin);
            if ((other < first || (other == first && j < i)) && covered > start) start = covered;
        }
        spans[i].start = start;
        spans[i].length = end > start ? end - start : 0;
    }
    for (uint i = 0; i < count; i++) spans[i].number = __address_map_narrow(spans, count, spans[i].start);
}
