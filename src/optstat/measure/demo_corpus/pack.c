#include "tilekit.h"

static size_t run_length(const uint8_t *in, size_t size) {
    size_t length = 1;
    while (length < size && length < 255 && in[length] == in[0])
        length++;
    return length;
}

size_t pack_runs(uint8_t *out, const uint8_t *in, size_t size) {
    size_t written = 0;
    for (size_t at = 0, length; at < size; at += length) {
        length = run_length(in + at, size - at);
        out[written++] = (uint8_t)length;
        out[written++] = in[at];
    }
    return written;
}

size_t unpack_runs(uint8_t *out, size_t room, const uint8_t *in, size_t size) {
    size_t written = 0;
    for (size_t at = 0; at + 1 < size && in[at] <= room - written; at += 2)
        for (int repeat = in[at]; repeat > 0; repeat--)
            out[written++] = in[at + 1];
    return written;
}

void pack_deltas(uint8_t *row, size_t size) {
    for (size_t at = size; at > 1; at--)
        row[at - 1] -= row[at - 2];
}

uint32_t crc32(const uint8_t *data, size_t size) {
    uint32_t crc = 0xffffffff;
    for (size_t at = 0; at < size; at++) {
        crc ^= data[at];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

uint32_t adler32(const uint8_t *data, size_t size) {
    uint32_t low = 1, high = 0;
    for (size_t at = 0; at < size; at++) {
        low = (low + data[at]) % 65521;
        high = (high + low) % 65521;
    }
    return high << 16 | low;
}
