// The tiles, their filters, and choosing one by mouse or keyboard.

const filters = document.getElementById("filters");
const shelf = document.getElementById("tiles");
const chosen = document.getElementById("chosen");

const tiles = data.listed.map((number) => {
  const entry = data.entries[number];
  const { scene, people } = entry;
  const label = people.flatMap((person) => person.labels);
  const title = [...new Set(label)].join(", ");
  const words = [entry.id, entry.caption, ...label, ...(scene ? [...scene.categories, ...scene.attributes] : [])];
  const tile = {
    entry,
    text: spaced(words.join(" ").toLowerCase()),
    split: people.map((person) => person.split),
    label,
    scene: scene ? [scene.indoor ? "indoor" : "outdoor", spaced(scene.categories[0])] : [],
    button: html(
      "button",
      { tabindex: -1, title, "aria-label": entry.id },
      html("span", { class: "thumbnail" }, thumbnail(entry)),
      html("small", {}, title),
    ),
  };
  tile.button.addEventListener("click", () => choose(tile));
  shelf.append(tile.button);
  return tile;
});
let matching = [];
let current = null;

function choose(tile) {
  current?.button.setAttribute("tabindex", -1);
  current?.button.removeAttribute("aria-current");
  current = tile;
  if (!tile) return chosen.replaceChildren(html("p", {}, "No photo matches."));
  fill(tile.button, { tabindex: 0, "aria-current": true }, []);
  showDetail(chosen, tile.entry);
}

function applyFilters() {
  const { search, split, label, scene } = Object.fromEntries(new FormData(filters));
  const terms = spaced(search.toLowerCase()).split(/\s+/);
  const fits = (person) => (!split || person.split === split) && (!label || person.labels.includes(label));
  for (const tile of tiles) {
    tile.button.hidden = !(
      terms.every((term) => tile.text.includes(term)) &&
      (!scene || tile.scene.includes(scene)) &&
      (!(split || label) || tile.entry.people.some(fits))
    );
  }
  matching = tiles.filter((tile) => !tile.button.hidden);
  document.getElementById("found").value = `${matching.length} of ${tiles.length}`;
  if (!matching.includes(current)) choose(matching[0]);
}

for (const name of ["split", "label", "scene"]) {
  const counts = new Map();
  for (const tile of tiles) for (const value of new Set(tile[name])) counts.set(value, (counts.get(value) ?? 0) + 1);
  const first = ["train", "val", "test", "indoor", "outdoor"].filter((value) => counts.has(value));
  const values = [...new Set([...first, ...[...counts.keys()].sort()])];
  const select = filters.elements[name];
  select.append(...values.map((value) => html("option", { value }, `${value} (${counts.get(value)})`)));
  select.parentElement.hidden = !values.length;
}

filters.addEventListener("input", applyFilters);
filters.addEventListener("reset", () => setTimeout(applyFilters));
filters.addEventListener("submit", (event) => {
  event.preventDefault();
  current?.button.focus();
});

shelf.addEventListener("keydown", (event) => {
  const across = getComputedStyle(shelf).gridTemplateColumns.split(" ").length;
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity };
  if (!(event.key in steps) || event.altKey || event.metaKey) return;
  event.preventDefault();
  choose(matching[Math.max(0, Math.min(matching.indexOf(current) + steps[event.key], matching.length - 1))]);
  current.button.focus();
});

shelf.closest(".browser").classList.toggle("few", tiles.length <= 8);
applyFilters();
