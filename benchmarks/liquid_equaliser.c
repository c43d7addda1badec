/* liquid-dsp's LMS equaliser, trained and then led by its modem's 16-QAM decisions, for equaliser.py to race against.
   It has no phase loop and no test of its lock, so it does less than ours. */
#include <complex.h>
#include <liquid/liquid.h>

void equalise(const float complex *received, const float complex *training, float complex *output, long symbols,
              long trained, long taps, long samples_per_symbol) {
    eqlms_cccf equaliser = eqlms_cccf_create(NULL, taps);
    modemcf modem = modemcf_create(LIQUID_MODEM_QAM16);
    eqlms_cccf_set_bw(equaliser, 0.1f);
    for (long k = 0; k < symbols; k++) {
        float complex target;
        unsigned int index;
        for (long n = 0; n < samples_per_symbol; n++) eqlms_cccf_push(equaliser, *received++);
        eqlms_cccf_execute(equaliser, &output[k]);
        modemcf_demodulate(modem, output[k], &index);
        modemcf_get_demodulator_sample(modem, &target);
        eqlms_cccf_step(equaliser, k < trained ? training[k] : target, output[k]);
    }
    modemcf_destroy(modem);
    eqlms_cccf_destroy(equaliser);
}
