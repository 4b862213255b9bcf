// What a page does without Python: it marks guesses, and unfolds itself for printing.
"use strict";

// "0.6", "0,6", "60%", "3/5", "3 in 5", "$1,200" or "154 cm" as a number; otherwise NaN.
function readGuess(typed, unit) {
  let text = typed.normalize("NFKC").toLowerCase().replaceAll("−", "-").replace(/[$€£\s]/g, "");
  if (unit && text.endsWith(unit.toLowerCase())) text = text.slice(0, -unit.length);
  const plain = (digits) => {
    const grouped = /^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(digits);
    const number = grouped ? digits.replaceAll(",", "") : digits.replace(",", ".");
    return /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/.test(number) ? Number(number) : NaN;
  };
  const ratio = text.split(/[/⁄]|in|outof/);
  if (ratio.length === 2) return plain(ratio[0]) / plain(ratio[1]);
  const percent = text.match(/^(.*?)(%|percent)$/);
  if (percent) return plain(percent[1]) / 100;
  return unit === "share" && plain(text) > 1 ? plain(text) / 100 : plain(text);
}

// The verdict on a typed guess, and whether it was a guess at all.
function markNumber(typed, answer, unit) {
  const guess = readGuess(typed, unit);
  const share = unit === "share";
  if (!Number.isFinite(guess) || (share && (guess < 0 || guess > 1))) {
    const wanted = share ? "a share from 0 to 1, such as 0.25, 25% or 1/4" : "a number, such as 12.5";
    return [`Type ${wanted}.`, false];
  }
  const decimals = share ? 1 : Math.abs(answer) < 10 ? 3 : 2;
  const digits = (x) => (share ? 100 * x : x).toLocaleString("en", { maximumFractionDigits: decimals });
  const show = (x) =>
    share ? `${digits(x)}%` : unit === "dollars" ? `$${digits(x)}` : `${digits(x)} ${unit}`.trim();
  const miss = Math.abs(guess - answer);
  if (digits(miss) === "0") return [`Spot on: it is ${show(answer)}.`, true];
  if (share && miss < Math.min(0.005, answer / 20)) return [`As good as exact: it is ${show(answer)}.`, true];
  const gap = share ? `${digits(miss)} percentage point${digits(miss) === "1" ? "" : "s"}` : show(miss);
  const side = guess < answer ? "low" : "high";
  return [`You said ${show(guess)}. It is ${show(answer)}, so you were ${gap} too ${side}.`, true];
}

function markChoice(choices, answer) {
  if (!choices.value) return ["Choose one first.", false];
  if (Number(choices.value) === answer) return ["Yes, that is it.", true];
  return [`Not quite. The answer is: ${choices[answer].labels[0].textContent}`, true];
}

for (const form of document.querySelectorAll("form.predict")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { guess } = form.elements;
    const answer = Number(form.dataset.answer);
    const [verdict, guessed] =
      guess.type === "text" ? markNumber(guess.value, answer, form.dataset.unit) : markChoice(guess, answer);
    form.querySelector(".verdict").textContent = verdict;
    if (guessed) form.querySelector("details").open = true;
  });
}

addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("main details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

// The contents menu covers the text, so it closes when attention moves elsewhere.
const menu = document.querySelector(".menu");
for (const type of ["click", "focusin"]) {
  addEventListener(type, (event) => menu.contains(event.target) || (menu.open = false));
}
menu.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  menu.open = false;
  menu.querySelector("summary").focus();
});
