// A shade is one byte that says how to draw a pair.

/** The pattern hides the pair. */
export const HIDDEN = 0;
/** The pattern shows the pair, and its weight is 0. */
export const ZERO = 1;
/** The ends of the colour scale. */
export const [WEAKEST, STRONGEST] = [2, 255];
