/* A part of verify_golden.c: a file's SHA-256, as FIPS 180-4 defines it. Only a build that runs a model needs it. */
#ifdef KIT_HAS_ONNXRUNTIME

static uint32_t rotated(uint32_t word, int by) { return word >> by | word << (32 - by); }

/* The standard's constants are the first 32 bits of the fractions of the first primes' square and cube roots. */
static void fractions_of_roots(double (*root)(double), uint32_t *words, int count) {
    for (int number = 2, found = 0; found < count; number++) {
        int divisor = 2;
        while (number % divisor) divisor++;
        if (divisor == number) words[found++] = (uint32_t)ldexp(fmod(root(number), 1), 32);
    }
}

static void add_block(uint32_t *state, const uint32_t *constants, const uint8_t *block) {
    uint32_t w[64], v[8];
    for (int i = 0; i < 16; i++)
        w[i] = (uint32_t)block[4 * i] << 24 | (uint32_t)block[4 * i + 1] << 16 | (uint32_t)block[4 * i + 2] << 8 |
               block[4 * i + 3];
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotated(w[i - 15], 7) ^ rotated(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotated(w[i - 2], 17) ^ rotated(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, state, sizeof v);
    for (int i = 0; i < 64; i++) {
        const uint32_t a = v[0], e = v[4];
        const uint32_t first =
            v[7] + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & v[5]) ^ (~e & v[6])) + constants[i] + w[i];
        const uint32_t second =
            (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (int i = 0; i < 8; i++) state[i] += v[i];
}

/* Writes 64 digits and a zero, unless the file can't be opened. */
static void sha256_of(const char *path, char *digits) {
    FILE *stream = fopen(path, "rb");
    if (!stream) return;
    uint32_t state[8], constants[64];
    fractions_of_roots(sqrt, state, 8);
    fractions_of_roots(cbrt, constants, 64);
    uint8_t block[128];
    uint64_t bytes = 0;
    size_t count;
    for (; (count = fread(block, 1, 64, stream)) == 64; bytes += 64) add_block(state, constants, block);
    fclose(stream);
    const size_t end = count < 56 ? 64 : 128;
    memset(block + count, 0, sizeof block - count);
    block[count] = 0x80;
    for (size_t i = 0; i < 8; i++) block[end - 1 - i] = (uint8_t)((bytes + count) * 8 >> 8 * i);
    for (size_t start = 0; start < end; start += 64) add_block(state, constants, block + start);
    for (int i = 0; i < 8; i++) snprintf(digits + 8 * i, 9, "%08lx", (unsigned long)state[i]);
}

#endif
