"use strict";
const form = document.getElementById("filters");
const fields = form.elements;
const facets = ["change", "symptom", "op", "dtype"];
const groups = [...document.querySelectorAll(".group")];
const cases = [...document.querySelectorAll(".case")].map((row) => {
  const heading = row.closest(".cluster").querySelector("h3");
  const parts = [...row.cells, ...(heading ? [heading] : [])];
  return { row, text: parts.map((part) => part.textContent).join(" ").toLowerCase() };
});

function choose(facet, value) {
  if (![...fields[facet].options].some((option) => option.value === value)) fields[facet].add(new Option(value, value));
  fields[facet].value = value;
}

function filter() {
  const words = fields.text.value.toLowerCase().split(/\s+/);
  const chosen = facets.filter((facet) => fields[facet].value);
  for (const { row, text } of cases) {
    const fits = chosen.every((facet) => row.dataset[facet] === fields[facet].value);
    row.hidden = !(fits && words.every((word) => text.includes(word)));
  }
  for (const group of groups) group.hidden = !group.querySelector(".case:not([hidden])");
  fields.shown.value = `${cases.filter(({ row }) => !row.hidden).length} of ${cases.length} listed cases`;
}

function clear() {
  for (const name of ["text", ...facets]) fields[name].value = "";
}

for (const facet of facets) {
  const values = new Set(cases.map(({ row }) => row.dataset[facet]));
  for (const value of [...values].sort()) fields[facet].add(new Option(value, value));
}
for (const cell of document.querySelectorAll(".map button")) {
  cell.addEventListener("click", () => {
    clear();
    choose("op", cell.dataset.op);
    choose("dtype", cell.dataset.dtype);
    filter();
    cell.closest("article").querySelector(".case:not([hidden])")?.scrollIntoView({ block: "center" });
  });
}
fields.clear.addEventListener("click", () => {
  clear();
  filter();
});
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.hidden = !cases.length;
filter();
