/* Remove a loudspeaker's echo from a recording, without Python. Both WAV files are mono and of 16 bits.
 *
 *     python -c "import tapwise as tw; tw.export(tw.EchoCanceller(16000, suppress=True), 'aec.o')"
 *     cc -O2 -I. examples/clean_wav.c aec.o -lm -o clean_wav
 *     ./clean_wav loudspeaker.wav microphone.wav cleaned.wav
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aec.h"

enum { BLOCK = 160 };

/* The plainest header, on a little-endian machine. */
typedef struct {
    char riff[4]; uint32_t size; char wave[8]; uint32_t format_size;
    uint16_t encoding, channels; uint32_t rate, byte_rate; uint16_t frame_size, bits;
    char data[4]; uint32_t data_size;
} header;

static FILE *open_wav(const char *name, header *wav)
{
    FILE *file = fopen(name, "rb");
    if (!file || fread(wav, sizeof *wav, 1, file) != 1 || memcmp(wav->data, "data", 4) || wav->channels != 1 ||
        wav->bits != 16 || wav->rate != AEC_RATE) {
        fprintf(stderr, "%s must be a plain mono WAV file of 16 bits at %g Hz\n", name, AEC_RATE);
        exit(1);
    }
    return file;
}

/* After its end a file is silent. */
static void read_block(FILE *file, header *wav, float *block)
{
    int16_t samples[BLOCK] = {0};
    wav->data_size -= 2 * fread(samples, 2, wav->data_size / 2 < BLOCK ? wav->data_size / 2 : BLOCK, file);
    for (int n = 0; n < BLOCK; n++) block[n] = samples[n] / 32768.0f;
}

int main(int count, char **names)
{
    static aec_state state;
    header played, heard;
    if (count != 4) return fputs("usage: clean_wav LOUDSPEAKER MICROPHONE CLEANED\n", stderr), 1;
    FILE *loudspeaker = open_wav(names[1], &played), *microphone = open_wav(names[2], &heard);
    FILE *cleaned = fopen(names[3], "wb");
    if (!cleaned) return perror(names[3]), 1;
    const long length = heard.data_size / 2;
    heard.size = sizeof heard - 8 + heard.data_size;
    fwrite(&heard, sizeof heard, 1, cleaned);

    aec_init(&state);
    for (long start = -AEC_LATENCY; start < length; start += BLOCK) { /* the results come that much late */
        float x[BLOCK], d[BLOCK], error[BLOCK];
        read_block(loudspeaker, &played, x);
        read_block(microphone, &heard, d);
        aec_adapt(&state, x, d, error, BLOCK);
        for (int n = 0; n < BLOCK; n++) {
            const int16_t sample = lrintf(fmaxf(-32768, fminf(32767, 32768 * error[n])));
            if (start + n >= 0 && start + n < length) fwrite(&sample, 2, 1, cleaned);
        }
    }
    return ferror(cleaned) || fclose(cleaned);
}
