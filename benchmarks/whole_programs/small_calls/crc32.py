"""The CRC-32 of a buffer, one byte at a time through a table."""

import numpy as np

SIZE, TEST_SIZE = 80_000, 100


def inputs(rng, n):
    return (rng.integers(256, size=n, dtype=np.uint8),)


def make_table():
    table = np.zeros(256, dtype=np.uint32)
    for byte in range(256):
        value = byte
        for _ in range(8):
            value = (value >> 1) ^ 0xEDB88320 if value & 1 else value >> 1
        table[byte] = value
    return table


def main(data):
    table = make_table()
    crc = np.uint32(0xFFFFFFFF)
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF
