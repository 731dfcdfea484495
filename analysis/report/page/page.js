"use strict";

const FRAME_DURATION_MS = 120;
const MAX_PLAYBACK_DURATION_MS = 12000;
const [VERMILION, BLACK, GREY] = ["#d55e00", "#1d2329", "#7a838c"];
const TRANSPARENT = [0, 0, 0, 0];

function drawCircle(context, x, y, radius, fillStyle, strokeStyle) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle, strokeStyle, lineWidth: 2 });
  context.fill();
  context.stroke();
}

// Draws a curve that bends towards `centre`. Its tip ends `gap` pixels before `target`.
function drawArrow(context, source, target, centre, gap, colour, lineWidth) {
  const normal = [target[1] - source[1], source[0] - target[0]];
  const control = [0, 1].map(
    (axis) => 0.3 * (source[axis] + target[axis]) + 0.4 * centre[axis] + 0.08 * normal[axis],
  );
  const angle = Math.atan2(target[1] - control[1], target[0] - control[0]);
  const moveBack = ([x, y], distance, rotation = 0) => [
    x - distance * Math.cos(angle + rotation),
    y - distance * Math.sin(angle + rotation),
  ];
  const tip = moveBack(target, gap);
  const headLength = 12 + 2 * lineWidth;
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth });
  context.beginPath();
  context.moveTo(...source);
  context.quadraticCurveTo(...control, ...moveBack(tip, 0.8 * headLength));
  context.stroke();
  context.beginPath();
  context.moveTo(...tip);
  for (const rotation of [0.4, -0.4]) context.lineTo(...moveBack(tip, headLength, rotation));
  context.fill();
}

function drawLegend(context, track, x, y) {
  Object.assign(context, { font: "26px system-ui, sans-serif", textAlign: "left" });
  const drawLabel = (text) => {
    context.fillStyle = BLACK;
    context.fillText(text, x + 56, y);
    y += 46;
  };
  for (const [colour, text] of Object.entries(track.island_legend)) {
    drawCircle(context, x + 20, y, 14, colour, GREY);
    drawLabel(text);
  }
  for (const [colour, text] of Object.entries(track.arrow_legend)) {
    context.fillStyle = colour;
    context.fillRect(x, y - 2, 40, 5);
    drawLabel(text);
  }
}

async function createGridRenderer(panel, canvas) {
  const [frameCount, rowCount, columnCount] = panel.shape;
  const compressed = Uint8Array.from(atob(panel.sites), (character) => character.charCodeAt(0));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const sites = new Uint8Array(await new Response(stream).arrayBuffer());
  const colours = panel.colours.map((colour) => [...colour, 255]);
  const image = new ImageData(columnCount, rowCount);
  Object.assign(canvas, { width: columnCount, height: rowCount });
  return (frame) => {
    const offset = Math.min(frame, frameCount - 1) * rowCount * columnCount;
    for (let site = 0; site < rowCount * columnCount; site++) {
      const isHidden = panel.reveals_rows && site >= (frame + 1) * columnCount;
      image.data.set(isHidden ? TRANSPARENT : colours[sites[offset + site]], 4 * site);
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  };
}

async function createScatterRenderer(panel, canvas) {
  const background = Object.assign(new Image(), { src: panel.background });
  await background.decode();
  const { width, height } = background;
  const context = Object.assign(canvas, { width, height }).getContext("2d");
  return (frame) => {
    context.drawImage(background, 0, 0);
    for (const [x, y] of panel.points[frame]) {
      drawCircle(context, x * width, y * height, height / 70, VERMILION, "white");
    }
  };
}

async function createRingRenderer(panel, canvas, requestRedraw) {
  const height = 1000;
  const context = Object.assign(canvas, { width: height * panel.aspect, height }).getContext("2d");
  const centre = [height / 2, height / 2];
  const islandCount = panel.island_labels.length;
  const islandRadius = Math.min(40, 1150 / islandCount);
  const getPosition = (island, radius = 410) => {
    const angle = (2 * Math.PI * island) / islandCount;
    return [centre[0] + radius * Math.sin(angle), centre[1] - radius * Math.cos(angle)];
  };
  const trackSelect = document.createElement("select");
  trackSelect.ariaLabel = "Animation";
  trackSelect.append(...panel.tracks.map((track) => new Option(track.name)));
  trackSelect.addEventListener("change", requestRedraw);
  canvas.before(trackSelect);
  return (frame) => {
    const track = panel.tracks[trackSelect.selectedIndex];
    context.clearRect(0, 0, canvas.width, height);
    for (const [source, target, colour, weight, firstFrame, lastFrame] of track.arrows) {
      if (frame < firstFrame || frame > lastFrame || source === target) continue;
      context.globalAlpha = frame === firstFrame ? 0.35 + 0.6 * weight : 0.4;
      const lineWidth = 1 + weight * (frame === firstFrame ? 3.5 : 1.5);
      const endpoints = [getPosition(source), getPosition(target)];
      drawArrow(context, ...endpoints, centre, islandRadius + 3, colour, lineWidth);
    }
    Object.assign(context, { globalAlpha: 1, textAlign: "center", textBaseline: "middle" });
    context.font = `${islandCount > 32 ? 20 : 26}px system-ui, sans-serif`;
    panel.island_labels.forEach((label, island) => {
      const colour = track.colours[track.colour_indices[frame][island]];
      drawCircle(context, ...getPosition(island), islandRadius, colour, GREY);
      context.fillStyle = BLACK;
      if (island % Math.ceil(islandCount / 64) === 0) {
        context.fillText(label, ...getPosition(island, 436 + islandRadius));
      }
    });
    drawLegend(context, track, height + 70, 370);
    return track.labels[frame];
  };
}

// A factory takes (panel, canvas, requestRedraw), and resolves to a function that draws a frame.
// That function may return a label, which replaces the player's label for the frame.
const RENDERER_FACTORIES = {
  grid: createGridRenderer,
  scatter: createScatterRenderer,
  ring: createRingRenderer,
};

async function initializePlayer(player) {
  const { labels, panels } = JSON.parse(player.querySelector("script").textContent);
  const [button, slider, output] = player.querySelector(".controls").children;
  const lastFrame = labels.length - 1;
  const renderers = await Promise.all(panels.map(addPanel));
  let timer = null;

  function addPanel(panel) {
    const container = player.querySelector(".panels").appendChild(document.createElement("div"));
    const [title, canvas] = ["span", "canvas"].map((tag) => document.createElement(tag));
    const maxHeightRem = panel.type === "ring" ? 31 : 20;
    title.textContent = panel.title;
    canvas.style.aspectRatio = panel.aspect;
    container.className = panel.type;
    container.style.flex = `${panel.aspect} 1 ${9 * panel.aspect}rem`;
    container.style.maxWidth = `${(panels.length > 6 ? 11 : maxHeightRem) * panel.aspect}rem`;
    container.append(title, canvas);
    return RENDERER_FACTORIES[panel.type](panel, canvas, () => showFrame(slider.valueAsNumber));
  }

  function showFrame(frame) {
    slider.value = frame;
    const panelLabels = renderers.map((renderFrame) => renderFrame(frame));
    output.textContent = panelLabels.find(Boolean) ?? labels[frame];
  }

  function pausePlayback() {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  }

  function startPlayback() {
    if (slider.valueAsNumber === lastFrame) showFrame(0);
    button.textContent = "Pause";
    timer = setInterval(() => {
      if (slider.valueAsNumber < lastFrame) showFrame(slider.valueAsNumber + 1);
      else pausePlayback();
    }, Math.min(FRAME_DURATION_MS, MAX_PLAYBACK_DURATION_MS / lastFrame));
  }

  button.addEventListener("click", () => (timer ? pausePlayback() : startPlayback()));
  slider.addEventListener("input", () => {
    pausePlayback();
    showFrame(slider.valueAsNumber);
  });
  showFrame(lastFrame);
}

document.querySelectorAll(".player").forEach(initializePlayer);
