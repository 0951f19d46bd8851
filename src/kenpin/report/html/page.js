"use strict";
// The address holds what the graph shows (#model=, #find=, #only=), so that Back restores it.
const byId = (id) => document.getElementById(id);
const nodes = JSON.parse(byId("nodes").textContent);
const BOX = { height: 42, padding: 10, gapX: 48, gapY: 8 };
// Past this many nodes the whole graph is hard to read, so it opens on the problems.
const MANY = 30;
const cards = [...document.querySelectorAll("[data-name]")];
const ruler = document.createElement("canvas").getContext("2d");
let shown = [];

const isTroubled = (node) => node.isCause || node.isAffected;

function related(start, direction) {
  const found = new Set(start);
  for (const node of found) for (const next of node[direction]) found.add(next);
  return found;
}

function troubledNodes() {
  const troubled = nodes.filter(isTroubled);
  const causes = nodes.filter((node) => node.isCause);
  const upstream = related(troubled, "parents");
  const between = [...related(causes, "children")].filter((node) => upstream.has(node));
  return [...troubled, ...between, ...causes.flatMap((node) => node.parents)];
}

function viewIn(hash) {
  const state = new URLSearchParams(hash.slice(1));
  const named = (node) => node.name === state.get(node.kind === "exposure" ? "exposure" : "model");
  const chosen = nodes.find(named);
  const words = state.get("find") ?? "";
  const byDefault = !chosen && !words && nodes.length > MANY && nodes.some(isTroubled);
  return { chosen, words, onlyTroubled: state.has("only") ? state.get("only") === "1" : byDefault };
}

function nodesIn({ chosen, words, onlyTroubled }) {
  if (chosen) return [...related([chosen], "parents"), ...related([chosen], "children")];
  if (!words.trim()) return onlyTroubled ? troubledNodes() : nodes;
  const found = nodes.filter((node) => node.name.toLowerCase().includes(words.trim().toLowerCase()));
  return found.flatMap((node) => [node, ...node.parents, ...node.children]);
}

function widthOf(text, size) {
  ruler.font = `${size}px ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler.measureText(text).width) + 2 * BOX.padding;
}

// Each node goes one column right of its last parent, and near its parents' rows.
function layOut() {
  const waiting = new Map(shown.map((node) => [node, 0]));
  const parentsOf = (node) => node.parents.filter((parent) => waiting.has(parent));
  for (const node of shown) waiting.set(node, parentsOf(node).length);
  let column = shown.filter((node) => !waiting.get(node));
  for (let x = 2; column.length; ) {
    for (const node of column) {
      const parents = parentsOf(node);
      node.pull = parents.reduce((sum, parent) => sum + parent.y, 0) / (parents.length || 1);
      node.needs ??= Math.max(widthOf(node.name, 14), widthOf(node.status, 12));
    }
    column.sort((a, b) => b.isCause - a.isCause || a.pull - b.pull);
    const width = column.reduce((most, node) => Math.max(most, node.needs), 0);
    const next = [];
    column.forEach((node, row) => {
      Object.assign(node, { x, width, y: 2 + row * (BOX.height + BOX.gapY) });
      for (const child of node.children.filter((each) => waiting.has(each))) {
        waiting.set(child, waiting.get(child) - 1);
        if (!waiting.get(child)) next.push(child);
      }
    });
    [column, x] = [next, x + width + BOX.gapX];
  }
}

function element(parent, tag, attributes, text = "") {
  const made = document.createElementNS(byId("graph").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

function edge(parent, node) {
  const [x, from, to] = [parent.x + parent.width, parent.y + BOX.height / 2, node.y + BOX.height / 2];
  return `M${x} ${from}C${x + BOX.gapX} ${from} ${node.x - BOX.gapX} ${to} ${node.x} ${to}`;
}

function drawNode(svg, node) {
  const href = `#${new URLSearchParams({ [node.kind === "exposure" ? "exposure" : "model"]: node.name })}`;
  node.link = element(svg, "a", { href, tabindex: -1, class: node.colour });
  const box = element(node.link, "g", { transform: `translate(${node.x} ${node.y})` });
  const rx = ["source", "exposure"].includes(node.kind) ? 14 : 5;
  element(box, "rect", { width: node.width, height: BOX.height, rx });
  element(box, "text", { class: "name", x: BOX.padding, y: 18 }, node.name);
  element(box, "text", { class: "status", x: BOX.padding, y: 34 }, node.status);
  node.link.onkeydown = (event) => moveFrom(node, event);
}

function moveFrom(node, event) {
  const nearest = (others) => others.sort((a, b) => Math.abs(a.y - node.y) - Math.abs(b.y - node.y))[0];
  const candidates = {
    ArrowLeft: (other) => node.parents.includes(other),
    ArrowRight: (other) => node.children.includes(other),
    ArrowUp: (other) => other.x === node.x && other.y < node.y,
    ArrowDown: (other) => other.x === node.x && other.y > node.y,
  }[event.key];
  // Alt with an arrow is the browser's Back.
  if (!candidates || event.altKey || event.metaKey) return;
  event.preventDefault();
  nearest(shown.filter(candidates))?.link.focus();
}

function describe(node) {
  const panel = byId("chosen");
  panel.hidden = !node;
  if (!node) return;
  const [name, about, link] = panel.children;
  const card = cards.find((each) => each.dataset.name === node.name);
  [name.textContent, about.textContent, link.hidden] = [node.name, node.about, !card];
  if (card) link.href = `#${card.id}`;
}

function draw(view) {
  const svg = byId("graph");
  const hadFocus = svg.contains(document.activeElement);
  const wanted = new Set(nodesIn(view));
  shown = nodes.filter((node) => wanted.has(node));
  layOut();
  svg.replaceChildren();
  svg.setAttribute("width", shown.reduce((most, n) => Math.max(most, n.x + n.width + 2), 0));
  svg.setAttribute("height", shown.reduce((most, n) => Math.max(most, n.y + BOX.height + 2), 0));
  const edges = shown.flatMap((n) => n.parents.filter((p) => wanted.has(p)).map((p) => edge(p, n)));
  element(svg, "path", { d: edges.join("") });
  for (const node of shown) drawNode(svg, node);
  byId("shown").textContent = `${shown.length.toLocaleString()} / ${nodes.length.toLocaleString()}`;
  byId("troubled").checked = view.onlyTroubled;
  if (byId("search").value !== view.words) byId("search").value = view.words;
  describe(view.chosen);
  view.chosen?.link.setAttribute("aria-current", "true");
  const main = view.chosen ?? shown.find((n) => n.colour === "bad") ?? shown.find((n) => n.isCause) ?? shown[0];
  if (!main) return;
  // Tab enters the graph at one node and leaves it at once.
  main.link.setAttribute("tabindex", 0);
  const frame = svg.parentElement;
  frame.scrollTo(main.x - Math.max(0, frame.clientWidth - main.width) / 3, main.y - frame.clientHeight / 3);
  if (hadFocus) main.link.focus({ preventScroll: true });
}

function follow() {
  const target = byId(location.hash.slice(1));
  for (let card = target; card; card = card.parentElement) if (card.tagName === "DETAILS") card.open = true;
  if (nodes.length && !(target && shown.length)) draw(viewIn(location.hash));
  if (target) target.scrollIntoView();
  else if (nodes.length && viewIn(location.hash).chosen) {
    byId("lineage").scrollIntoView();
    viewIn(location.hash).chosen.link.focus({ preventScroll: true });
  }
}

if (nodes.length) {
  for (const node of nodes) node.children = [];
  for (const node of nodes) {
    node.parents = node.parents.map((index) => nodes[index]);
    for (const parent of node.parents) parent.children.push(node);
  }
  byId("troubled").onchange = (event) => (location.hash = `only=${Number(event.target.checked)}`);
  byId("search").oninput = (event) => {
    // One search is one step back, however many letters it has.
    const method = location.hash.startsWith("#find=") ? "replaceState" : "pushState";
    history[method](null, "", `#${new URLSearchParams({ find: event.target.value })}`);
    draw(viewIn(location.hash));
  };
}
addEventListener("hashchange", follow);
follow();
