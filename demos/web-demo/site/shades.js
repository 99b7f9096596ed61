// The bytes that say how to draw a pair, or a dot of several pairs.

/** The shade of a hidden pair. */
export const HIDDEN = 0;
/** The shade of a visible pair whose weight is 0. */
export const ZERO = 1;
/** The shades at the ends of the colour scale. */
export const [WEAKEST, STRONGEST] = [2, 255];

/** The fill of a dot whose pairs are all visible. */
export const FULL = 255;

/** A pair's sight. The first two are the values of the package's `visiblePairs`. */
export const [HIDDEN_BY_PATTERN, VISIBLE, HIDDEN_BY_FUNCTION] = [0, 1, 2];
