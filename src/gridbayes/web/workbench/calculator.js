// The Bayes table calculator. The sums are the server's; `$`, `kept` and `post` are the workbench's.
"use strict";

(() => {
  const form = $("calculator").querySelector("form");
  const body = form.querySelector("tbody");
  const rows = () => [...body.rows].map((row) => [...row.querySelectorAll("input")].map((box) => box.value));
  let running, posterior;

  function addRow(values) {
    const row = body.insertRow();
    ["Hypothesis", "Prior", "Likelihood"].forEach((what, i) => {
      const box = Object.assign(document.createElement("input"), { type: "text", value: values[i] });
      box.setAttribute("aria-label", `${what} ${body.rows.length}`);
      row.insertCell().append(box);
    });
    $("add").hidden = body.rows.length >= form.dataset.most;
    return row;
  }

  async function calculate() {
    running?.abort();
    const { signal } = (running = new AbortController());
    kept.set("table", rows());
    posterior = null;
    try {
      const reply = await (await post("/workbench/table", JSON.stringify(rows()), signal)).json();
      [$("calculated").innerHTML, posterior] = [reply.html, reply.posterior];
    } catch (error) {
      if (!signal.aborted) $("calculated").textContent = error.message;
    }
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", calculate);
  $("add").onclick = () => addRow(["", "", ""]).querySelector("input").focus();
  $("again").onclick = () => {
    posterior?.forEach((share, i) => (body.rows[i].querySelectorAll("input")[1].value = share));
    calculate();
  };
  (kept.get("table") ?? [["ill", "10%", "90%"], ["well", "90%", "5%"]]).forEach(addRow);
  calculate();
})();
