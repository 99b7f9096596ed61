// Loads the page's code, and says so if a file is missing. It imports nothing that could stop it too.

try {
  if (!getComputedStyle(document.documentElement).getPropertyValue("--page")) throw new Error("The style sheet did not load.");
  await import("./main.js");
  // Until now the controls had no listeners, and what was done to them would have been lost.
  document.querySelector("main")?.removeAttribute("inert");
} catch (error) {
  const status = /** @type {HTMLElement} */ (document.getElementById("status"));
  status.dataset.state = "failed";
  status.textContent = "A file of this page did not load. Check your connection, and reload the page.";
  document.querySelectorAll("main, #progress, #bar-buttons").forEach((part) => part.remove());
  throw error;
}
