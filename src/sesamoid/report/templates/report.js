"use strict";

const byId = (id) => document.getElementById(id);
const body = document.querySelector("#cases tbody");
const figures = [...document.querySelectorAll("#planes figure")];
let current = null; // the row on show
let view = null; // its slices, unpacked

// The viewer

async function inflate(text) {
  const packed = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint16Array(await new Response(stream).arrayBuffer());
}

async function unpack(plane) {
  for (const role of ["labels", "truth"]) if (plane[role]) plane[role] = await inflate(plane[role]);
  if (!plane.image) return;
  plane.image = Object.assign(new Image(), { src: "data:image/jpeg;base64," + plane.image });
  await new Promise((resolve) => (plane.image.onload = resolve));
}

async function show(row) {
  current?.removeAttribute("aria-current");
  current = row;
  row.setAttribute("aria-current", "true");
  byId("viewer").ariaBusy = "true";
  const next = JSON.parse(byId(row.dataset.view).textContent);
  await Promise.all(next.planes.map(unpack));
  if (current !== row) return; // the reader has moved on
  view = next;
  byId("case").textContent = row.cells[0].textContent;
  byId("message").textContent = `${row.lastElementChild.textContent} ${view.note}`.trim();
  byId("planes").hidden = byId("layers").hidden = !view.planes.length;
  byId("legend").replaceChildren(...view.labels.map(legendItem));
  view.planes.forEach((plane, axis) => {
    const slider = figures[axis].querySelector("input");
    slider.max = plane.slices.length - 1;
    slider.value = plane.slices.length >> 1;
    draw(axis);
  });
  byId("viewer").ariaBusy = "false";
}

function legendItem(label) {
  const item = document.createElement("li");
  item.textContent = label.name;
  item.style.setProperty("--colour", label.colour);
  return item;
}

// The map from a slice's pixels to its canvas: centred, as large as fits, and true to the millimetre.
function placement(plane, canvas) {
  const [down, across] = plane.spacing_mm.map((spacing, side) => spacing * plane.step[side]);
  const [rows, columns] = plane.size;
  const zoom = canvas.width / Math.max(rows * down, columns * across);
  return new DOMMatrix()
    .translate(canvas.width / 2, canvas.height / 2)
    .scale(across * zoom, down * zoom)
    .translate(-columns / 2, -rows / 2);
}

// One path for each label, along the edges of its pixels. Each lies a little inside, so that neighbours both show.
function outlines(pixels, [rows, columns], slice, place) {
  const paths = new Map();
  const inside = (x, y) => x >= 0 && y >= 0 && x < columns && y < rows;
  const at = (x, y) => (inside(x, y) ? pixels[(slice * rows + y) * columns + x] : 0);
  for (let y = 0; y < rows; y++) {
    for (let x = 0; x < columns; x++) {
      const label = at(x, y);
      if (!label) continue;
      if (!paths.has(label)) paths.set(label, new Path2D());
      const [left, top] = [place.e + place.a * x, place.f + place.d * y];
      if (at(x - 1, y) !== label) paths.get(label).rect(left, top, 1, place.d);
      if (at(x + 1, y) !== label) paths.get(label).rect(left + place.a - 1, top, 1, place.d);
      if (at(x, y - 1) !== label) paths.get(label).rect(left, top, place.a, 1);
      if (at(x, y + 1) !== label) paths.get(label).rect(left, top + place.d - 1, place.a, 1);
    }
  }
  return paths;
}

function drawLandmarks(context, plane, axis, slice, place) {
  context.lineWidth = 2;
  context.fillStyle = "#ffe14d";
  for (const { at, absent } of view.landmarks) {
    const gaps = plane.slices.map((index) => Math.abs(index - at[axis]));
    if (gaps.indexOf(Math.min(...gaps)) !== slice) continue;
    const inPlane = at.filter((_, other) => other !== axis);
    const [y, x] = inPlane.map((index, side) => (index - plane.start[side]) / plane.step[side] + 0.5);
    const centre = place.transformPoint({ x, y });
    context.strokeStyle = absent ? context.fillStyle : "black";
    context.beginPath();
    context.arc(centre.x, centre.y, 6, 0, 2 * Math.PI);
    if (!absent) context.fill();
    context.stroke();
  }
}

function draw(axis) {
  const plane = view.planes[axis];
  const canvas = figures[axis].querySelector("canvas");
  const slice = figures[axis].querySelector("input").valueAsNumber;
  const [rows, columns] = plane.size;
  const place = placement(plane, canvas);
  const context = canvas.getContext("2d");
  figures[axis].querySelector("output").value = `${plane.slices[slice] + 1} of ${plane.of}`;
  context.clearRect(0, 0, canvas.width, canvas.height);
  if (plane.image) {
    context.drawImage(plane.image, 0, slice * rows, columns, rows, place.e, place.f, columns * place.a, rows * place.d);
  }
  for (const role of ["truth", "labels"]) {
    if (!plane[role] || !byId(`show-${role}`).checked) continue;
    context.lineWidth = role === "truth" ? 2.5 : 1.5;
    for (const [label, path] of outlines(plane[role], plane.size, slice, place)) {
      context.strokeStyle = role === "truth" ? "white" : view.labels[label - 1].colour;
      context.stroke(path);
    }
  }
  if (byId("show-landmarks").checked) drawLandmarks(context, plane, axis, slice, place);
}

function nameUnderPointer(axis, event) {
  const plane = view?.planes[axis];
  if (!plane?.labels) return "";
  const canvas = event.target;
  const zoom = canvas.width / canvas.clientWidth;
  const point = placement(plane, canvas).inverse().transformPoint({ x: event.offsetX * zoom, y: event.offsetY * zoom });
  const [rows, columns] = plane.size;
  if (point.x < 0 || point.y < 0 || point.x >= columns || point.y >= rows) return "";
  const row = figures[axis].querySelector("input").valueAsNumber * rows + Math.floor(point.y);
  return view.labels[plane.labels[row * columns + Math.floor(point.x)] - 1]?.name ?? "";
}

figures.forEach((figure, axis) => {
  const [canvas, name] = [figure.querySelector("canvas"), figure.querySelector("figcaption span")];
  figure.querySelector("input").oninput = () => draw(axis);
  canvas.onpointermove = (event) => (name.textContent = nameUnderPointer(axis, event));
  canvas.onpointerleave = () => (name.textContent = "");
});
byId("layers").onchange = () => view.planes.forEach((_, axis) => draw(axis));

// The table

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const words = new Intl.Collator(undefined, { numeric: true });
  const order = (a, b) =>
    "value" in a.dataset ? a.dataset.value - b.dataset.value || 0 : words.compare(a.textContent, b.textContent);
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  body.replaceChildren(...cells.sort((a, b) => sign * order(a, b)).map((cell) => cell.parentElement));
}

for (const heading of document.querySelectorAll("#cases th")) heading.onclick = () => sortBy(heading);
body.onclick = (event) => show(event.target.closest("tr"));
byId("filter").oninput = (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
};
document.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const rows = [...body.rows].filter((row) => !row.hidden);
  const next = rows[rows.indexOf(current) + step];
  if (!next) return;
  next.scrollIntoView({ block: "nearest" });
  show(next);
};
if (body.rows.length) show(body.rows[0]);
