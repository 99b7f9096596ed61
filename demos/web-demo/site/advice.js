// Advice that both the page and its worker give.

export const RELOAD = "A file of this page did not load. Check your connection, and reload the page.";
