/* The least and greatest $what of each input that the model learned from. Beyond them its curves are a guess. */
#define ${PREFIX}_INPUT_LOW {$low}
#define ${PREFIX}_INPUT_HIGH {$high}
