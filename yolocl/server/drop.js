// Names go in as text, never as HTML.
const $ = (selector) => document.querySelector(selector);
const key = new URLSearchParams(location.search).get("api_key");
const colour = (box) => `hsl(${(210 + 137.5 * box.class_id) % 360} 90% 65%)`;
const caption = (box) => `${box.name} ${Math.round(100 * box.confidence)}%`;
const LONGEST_SIDE = 1600;
const options = {};
let file = null;
let latest = 0; // a slow answer must not replace a later one

async function ask(path, query, request) {
  const address = new URL(path, location.origin + location.pathname); // fetch refuses an address with a login
  address.search = new URLSearchParams(key ? { ...query, api_key: key } : query);
  const answer = await fetch(address, request).catch(() => Promise.reject(new Error("yolocl does not answer")));
  const fields = await answer.json();
  if (!answer.ok) throw new Error(fields.error);
  return fields;
}

function say(textContent, className = "") {
  Object.assign($("#status"), { textContent, className });
}

function draw(picture, found) {
  const scale = LONGEST_SIDE / Math.max(found.width, found.height);
  const canvas = Object.assign($("canvas"), { width: found.width * scale, height: found.height * scale, hidden: false });
  const pen = canvas.getContext("2d");
  if (picture) pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  Object.assign(pen, { lineWidth: 5, font: "600 30px system-ui, sans-serif" });
  const labels = [];
  for (const box of [...found.detections].reverse()) {
    const within = (value, index) => Math.min(Math.max(value * scale, 2), (index % 2 ? canvas.height : canvas.width) - 2);
    const [left, top, right, bottom] = box.xyxy.map(within);
    const width = pen.measureText(caption(box)).width + 16;
    labels.unshift({ box, width, x: Math.min(left - 2, canvas.width - width), y: Math.max(top - 40, 0) });
    pen.strokeStyle = colour(box);
    pen.strokeRect(left, top, right - left, bottom - top);
  }
  const placed = []; // the most confident choose first, and the others move down
  for (let { box, width, x, y } of labels) {
    while (placed.some((other) => Math.abs(y - other.y) < 40 && x < other.x + other.width && other.x < x + width)) y += 40;
    placed.push({ width, x, y });
    pen.fillStyle = colour(box);
    pen.fillRect(x, y, width, 40);
    pen.fillStyle = "#111418";
    pen.fillText(caption(box), x + 8, y + 30);
  }
}

function listItem(box) {
  const item = Object.assign(document.createElement("li"), { textContent: caption(box) });
  item.style.borderColor = colour(box);
  return item;
}

async function detect(chosen = file) {
  if (!chosen) return;
  file = chosen;
  const [turn, start] = [++latest, performance.now()];
  say("Looking…");
  try {
    const found = await ask("detect", options, { method: "POST", body: file });
    const [count, ms] = [found.detections.length, Math.round(performance.now() - start)];
    const picture = await createImageBitmap(file).catch(() => null);
    if (turn !== latest) return;
    draw(picture, found);
    $("ol").replaceChildren(...found.detections.map(listItem));
    const remark = picture ? "" : ". This browser cannot show the picture itself";
    say(`${count || "No"} object${count === 1 ? "" : "s"} in ${found.width}×${found.height}, in ${ms} ms${remark}`);
  } catch (error) {
    if (turn !== latest) return;
    $("canvas").hidden = true;
    $("ol").replaceChildren();
    say(error.message, "error");
  }
}

$("#file").onchange = ({ target }) => detect(target.files[0]);
$("#thresh").oninput = ({ target }) => ($("output").value = `${Math.round(100 * target.value)}%`);
$("#thresh").onchange = $("#model").onchange = ({ target }) => {
  options[target.id] = target.value;
  detect();
};
document.onpaste = ({ clipboardData }) => detect(clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (drag) => {
  drag.preventDefault();
  document.body.classList.toggle("dragging", drag.type === "dragover");
  if (drag.type === "drop") detect(drag.dataTransfer.files[0] ?? null);
};

try {
  const { models } = await ask("v1/vision/custom/list", {});
  $("#model").replaceChildren(...models.map((name) => new Option(name, name)));
} catch (error) {
  say(error.message, "error");
}
