// Each loop asks again only once it has its answer. Names go in as text, never as HTML.
const main = document.querySelector("main");
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const ask = (path) => fetch(path, { signal: AbortSignal.timeout(30000) });

async function showPictures(card, index) {
  const image = card.querySelector("img");
  let frame = null;
  while (card.isConnected) {
    try {
      const answer = await ask(`cameras/${index}.jpg${frame ? `?after=${frame}` : ""}`);
      if (!answer.ok) throw new Error(answer.statusText);
      if (answer.status === 204) continue;
      frame = answer.headers.get("X-Frame");
      const previous = image.src;
      image.src = URL.createObjectURL(await answer.blob());
      URL.revokeObjectURL(previous);
      await image.decode();
      await new Promise(requestAnimationFrame); // never comes in a hidden tab, which then costs nothing
    } catch {
      await sleep(1000);
    }
  }
}

function showStatus(card, camera) {
  const live = camera.delay_ms !== null;
  card.classList.toggle("lost", !live);
  card.querySelector("h2").textContent = camera.source;
  card.querySelector(".speed").textContent = live
    ? `${camera.fps.toFixed(1)} FPS · delay ${Math.round(camera.delay_ms)} ms`
    : "no picture";
  const item = ([name, count]) => Object.assign(document.createElement("li"), { textContent: `${name} × ${count}` });
  card.querySelector("ul").replaceChildren(...Object.entries(camera.counts).map(item));
}

for (;;) {
  try {
    const { cameras } = await (await ask("status.json")).json();
    if (cameras.length !== main.children.length) {
      main.replaceChildren(...cameras.map(() => document.importNode(document.querySelector("template").content, true)));
      [...main.children].forEach(showPictures);
    }
    cameras.forEach((camera, index) => showStatus(main.children[index], camera));
  } catch {
    for (const card of main.children) {
      card.classList.add("lost");
      card.querySelector(".speed").textContent = "yolocl does not answer";
    }
  }
  await sleep(250);
}
