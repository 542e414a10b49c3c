// Each loop asks again only once it has its answer. Names go in as text, never as HTML.
const $ = (selector, within = document) => within.querySelector(selector);
const make = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const key = new URLSearchParams(location.search).get("api_key");
const main = $("main");
const WAITING = { loading: "Loading the model…", connecting: "Waiting for the first picture…", ended: "The video has ended" };
const SNAP = 10; // a click within so many screen pixels of an edge is on it
let cards = [];
let sketch = { card: null, points: [] };

async function ask(path, query = {}) {
  const address = new URL(path, location.origin + location.pathname); // fetch refuses an address with a login
  address.search = new URLSearchParams(key ? { ...query, api_key: key } : query);
  const answer = await fetch(address, { signal: AbortSignal.timeout(30000) });
  if (!answer.ok) throw new Error(answer.statusText);
  return answer;
}

async function showPictures(card, index) {
  const image = $("img", card);
  let frame = null;
  while (card.isConnected) {
    // A browser has six connections to a server, and a camera that is down must not hold one.
    if (!$(".waiting", card).hidden && (frame !== null || !card.classList.contains("ended"))) {
      await sleep(100);
      continue;
    }
    try {
      const answer = await ask(`cameras/${index}.jpg`, frame === null ? {} : { after: frame });
      if (answer.status === 204) continue;
      frame = answer.headers.get("X-Frame");
      const previous = image.src;
      image.src = URL.createObjectURL(await answer.blob());
      URL.revokeObjectURL(previous);
      await image.decode();
      image.hidden = false;
      $("svg", card).setAttribute("viewBox", `0 0 ${image.naturalWidth} ${image.naturalHeight}`);
      await new Promise(requestAnimationFrame); // never comes in a hidden tab, which then costs nothing
    } catch {
      await sleep(1000);
    }
  }
}

function showState(card, className, speed, waiting) {
  card.className = className;
  $(".speed", card).textContent = speed;
  Object.assign($(".waiting", card), { textContent: waiting, hidden: !waiting });
}

function showCamera(card, camera) {
  $("h2", card).textContent = camera.name;
  if (camera.state === "live") {
    showState(card, "", `${camera.fps.toFixed(1)} FPS · delay ${Math.round(camera.delay_ms)} ms`, "");
  } else if (camera.state === "down") {
    showState(card, "lost", "down", `Trying again: ${camera.problem}`);
  } else {
    showState(card, `idle ${camera.state}`, camera.state, WAITING[camera.state]);
  }
  const chips = (kind, text) => Object.entries(camera[kind]).map((entry) => make("li", text(...entry), kind));
  showList($("ul", card), [
    ...chips("lines", (name, line) => `${name}: ${line.in} in, ${line.out} out`),
    ...chips("zones", (name, zone) => `${name}: ${zone.inside.length} inside, ${zone.entered} entered`),
    ...chips("counts", (name, count) => `${name} × ${count}`),
  ]);
}

// Only if it has changed, so that its text can be selected.
function showList(list, items) {
  if (list.textContent !== items.map((item) => item.textContent).join("")) list.replaceChildren(...items);
}

function eventItem(event) {
  const who = `${event.name} #${event.track_id}`;
  const text = {
    cross: () => `${who} went ${event.direction} at ${event.line}`,
    enter: () => `${who} entered ${event.zone}`,
    leave: () => `${who} left ${event.zone} after ${event.seconds.toFixed(1)} s`,
    camera_down: () => "camera down",
    camera_up: () => "camera up",
  }[event.event]();
  const item = make("li", text, event.event);
  item.append(make("small", `${new Date(1000 * event.capture_time).toLocaleTimeString()} · ${event.source}`));
  return item;
}

function addPoint(card, click) {
  const { width, height } = $("svg", card).viewBox.baseVal ?? {}; // the image has no size while the next one loads
  if (!width) return;
  const toPicture = $("svg", card).getScreenCTM().inverse();
  const { x, y } = new DOMPoint(click.clientX, click.clientY).matrixTransform(toPicture);
  const snap = (value, end) => (value < SNAP * toPicture.a ? 0 : value > end - SNAP * toPicture.a ? end : Math.round(value));
  const point = [snap(x, width), snap(y, height)];
  const earlier = sketch.card === card ? sketch.points : [];
  if (`${point}` !== `${earlier.at(-1)}`) showSketch(card, [...earlier, point]);
}

function showSketch(card, points) {
  sketch = { card, points };
  for (const each of cards) {
    const own = each === card ? points : [];
    $("polygon", each).setAttribute("points", own.join(" "));
    $("path", each).setAttribute("d", own.map((point) => `M${point}h0`).join(""));
  }
  const kind = points.length > 2 ? "zone" : "line";
  $("#shape").hidden = points.length < 2;
  $("#flag").textContent = `--${kind} ${kind}1=${points}`;
  $("#toml").textContent = `${kind}.${kind}1 = [${points.flat().join(", ")}]`;
}

// The number of columns that makes the pictures largest, with all on one screen.
function arrange() {
  const side = (columns) => Math.min(main.clientWidth / columns, (main.clientHeight / Math.ceil(cards.length / columns) - 80) * 1.5);
  const choices = cards.map((_, index) => index + 1);
  main.style.setProperty("--columns", choices.reduce((best, next) => (side(next) > side(best) ? next : best), 1));
}

function makeCards(count) {
  cards = Array.from({ length: count }, () => document.importNode($("template").content.firstElementChild, true));
  main.replaceChildren(...cards);
  for (const card of cards) $("svg", card).onclick = (click) => addPoint(card, click);
  cards.forEach(showPictures);
  arrange();
}

$("button").onclick = () => showSketch(null, []);
onkeydown = (press) => press.key === "Escape" && showSketch(null, []);
onresize = arrange;

for (;;) {
  try {
    const { cameras, events } = await (await ask("status.json")).json();
    if (cameras.length !== cards.length) makeCards(cameras.length);
    cameras.forEach((camera, index) => showCamera(cards[index], camera));
    showList($("ol"), events.reverse().map(eventItem));
    $("#quiet").hidden = events.length > 0;
  } catch {
    for (const card of cards) showState(card, "lost", "yolocl does not answer", "Waiting for yolocl…");
  }
  await sleep(250);
}
