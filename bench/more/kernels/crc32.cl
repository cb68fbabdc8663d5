kernel void crc32(global uint *out, global const uchar *data, constant uint *table, int length) {
    global const uchar *own = data + get_global_id(0) * length;
    uint crc = ~0u;
    for (int i = 0; i < length; i++)
        crc = table[(crc ^ own[i]) & 255] ^ crc >> 8;
    out[get_global_id(0)] = ~crc;
}
