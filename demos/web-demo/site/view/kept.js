// Texts that outlast a reload of this tab. A browser may refuse to keep them, and the page works on.

/**
 * @param {string} name
 * @returns {string[]}
 */
export function keptTexts(name) {
  try {
    return JSON.parse(sessionStorage.getItem(name) ?? "[]").map(String);
  } catch {
    return [];
  }
}

/** @param {string} name @param {string[]} texts */
export function keepTexts(name, texts) {
  try {
    sessionStorage.setItem(name, JSON.stringify(texts));
  } catch {
    // They are still on the page.
  }
}
