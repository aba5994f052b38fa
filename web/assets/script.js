// Every page works without this. It adds what only a script can do.
"use strict";

// While somebody types in an editor, the server keeps their draft and renders it again. The parts
// marked `data-live`, such as a limit's sentence and the example bill, are then replaced.
for (const form of document.querySelectorAll("form[data-preview]")) {
  let timer, latest;
  const send = (keepalive) => {
    timer = clearTimeout(timer);
    latest = new URLSearchParams(new FormData(form));
    latest.set("do", "preview");
    latest.delete("once");
    return fetch(location.pathname, { method: "POST", body: latest, keepalive });
  };
  const refresh = async () => {
    const [answer, sent] = [send(false), latest];
    const html = await (await answer).text();
    if (latest !== sent) return;
    const fresh = new DOMParser().parseFromString(html, "text/html");
    for (const part of form.querySelectorAll("[data-live]")) {
      const next = fresh.getElementById(part.id);
      if (next && next.innerHTML !== part.innerHTML) part.replaceChildren(...next.childNodes);
    }
  };
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
  });
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(refresh, 250);
  });
  form.addEventListener("submit", () => (timer = clearTimeout(timer)));
  addEventListener("pagehide", () => timer && send(true));
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    // Without TLS there is no clipboard, and the selection has to do.
    await navigator.clipboard?.writeText(source.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
}

document.querySelector("[data-print]")?.addEventListener("click", () => print());
document.querySelector("[data-back]")?.addEventListener("click", () => history.back());

const invitation = document.getElementById("invitation");
if (invitation && location.hash) invitation.value = location.hash.slice(1);

// A table that is wider than the screen must be reachable by keyboard.
const scrolling = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
    else target.removeAttribute("tabindex");
  }
});
document.querySelectorAll(".table").forEach((table) => scrolling.observe(table));

// On a narrow screen a wide table's rows become blocks, so each cell needs its column's heading.
for (const table of document.querySelectorAll("table.wide, table:not(.dense):has(th:nth-child(4))")) {
  const labels = [...table.tHead.rows[0].cells].map((cell) => (cell.children.length ? "" : cell.textContent));
  for (const cell of table.querySelectorAll("td")) cell.dataset.label = labels[cell.cellIndex];
}
