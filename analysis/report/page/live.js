"use strict";

const STEP_INTERVAL_MS = 50;
// A development gains one more step per tick after each this many, so that long ones end soon.
const ACCELERATION_STEPS = 40;
// A tick ends after this time, so that the page stays responsive on a large grid.
const MAX_TICK_DURATION_MS = 40;

function paintCanvas(canvas, grid, colours) {
  const [height, width] = [grid.length, grid[0].length];
  const image = new ImageData(width, height);
  grid.flat().forEach((value, site) => image.data.set([...colours[value], 255], 4 * site));
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
  canvas.style.aspectRatio = width / height;
  canvas.parentElement.style.maxWidth = `${(24 * width) / height}rem`;
  canvas.parentElement.style.flexBasis = width > 4 * height ? "100%" : "12rem";
}

// Calls `onSites` with the [row, column] pairs that a drag has crossed, and `onRelease` at its end.
function trackDrags(canvas, onSites, onRelease) {
  let previous = null;
  function extendDrag(event) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const current = [
      ((event.clientY - top) / height) * canvas.height,
      ((event.clientX - left) / width) * canvas.width,
    ];
    const start = previous ?? current;
    const count = Math.ceil(2 * Math.hypot(current[0] - start[0], current[1] - start[1])) || 1;
    const sites = [];
    for (let index = 1; index <= count; index++) {
      const [row, column] = start.map((value, axis) =>
        Math.floor(value + ((current[axis] - value) * index) / count),
      );
      if (row >= 0 && row < canvas.height && column >= 0 && column < canvas.width) {
        sites.push([row, column]);
      }
    }
    previous = current;
    onSites(sites);
  }
  canvas.classList.add("editable");
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    extendDrag(event);
  });
  canvas.addEventListener("pointermove", (event) => previous && extendDrag(event));
  canvas.addEventListener("lostpointercapture", () => {
    previous = null;
    onRelease();
  });
}

// Steps a program on a timer, and shows its grid and its status.
class LiveDevelopment {
  constructor(figure, program, colours, describeGrid = () => "") {
    Object.assign(this, { figure, program, colours, describeGrid, timer: null });
    this.canvas = figure.querySelectorAll("canvas")[1];
  }

  // Restarts from `grid`, and makes `stepCount` steps at once: by default, those of training.
  loadGrid(grid, stepCount) {
    this.grid = this.program.run(grid, stepCount);
  }

  // `state` is "paused", "running" or "finished".
  showState(state, text) {
    if (state !== "running") clearInterval(this.timer);
    this.grid = this.grid.map((values, row) =>
      values.map((_, column) => this.program.getValue(row * values.length + column)),
    );
    paintCanvas(this.canvas, this.grid, this.colours);
    this.figure.querySelector("output").textContent = text + this.describeGrid(this.grid);
    this.figure.dataset.state = state;
  }

  startSteps(stepLimit) {
    let stepCount = 0;
    clearInterval(this.timer);
    this.showState("running", "step 0");
    this.timer = setInterval(() => {
      const deadline = performance.now() + MAX_TICK_DURATION_MS;
      const lastStep = stepCount + 1 + Math.floor(stepCount / ACCELERATION_STEPS);
      do {
        if (!this.program.step()) {
          return this.showState("finished", `fixed point after ${stepCount} steps`);
        }
        if (++stepCount >= stepLimit) {
          return this.showState("finished", `no fixed point within ${stepCount} steps`);
        }
      } while (stepCount < lastStep && performance.now() < deadline);
      this.showState("running", `step ${stepCount}`);
    }, STEP_INTERVAL_MS);
  }
}

function initializeWounding(figure, program, { colours, examples: [example] }) {
  const target = example.grid.flat();
  const [rowCount, columnCount] = [example.grid.length, example.grid[0].length];
  const emptyGrid = example.grid.map((values) => values.map(() => 0));
  const development = new LiveDevelopment(figure, program, colours, (grid) => {
    const errorCount = grid.flat().filter((value, site) => value !== target[site]).length;
    return errorCount ? `: ${errorCount} wrong` : ": exact";
  });
  const slider = figure.querySelector("input");
  slider.max = Math.ceil(Math.max(rowCount, columnCount) / 3);
  slider.value = Math.round(slider.max / 4);

  function eraseDiscs(centres) {
    const radius = slider.valueAsNumber;
    for (const [row, column] of centres) {
      for (let y = Math.max(row - radius, 0); y <= Math.min(row + radius, rowCount - 1); y++) {
        for (let x = Math.max(column - radius, 0); x <= Math.min(column + radius, columnCount - 1); x++) {
          if (Math.hypot(y - row, x - column) <= radius) program.placeCell(y * columnCount + x, 0);
        }
      }
    }
    development.showState("paused", "wounded");
  }

  paintCanvas(figure.querySelector("canvas"), example.grid, colours);
  trackDrags(development.canvas, eraseDiscs, () => development.startSteps(example.step_limit));
  figure.querySelector("button").addEventListener("click", () => {
    development.loadGrid(emptyGrid, 0);
    development.startSteps(example.step_limit);
  });
  development.loadGrid(emptyGrid);
  development.showState("finished", "grown");
}

function initializeDrawing(figure, program, { colours, examples }) {
  const development = new LiveDevelopment(figure, program, colours);
  const [canvas, select] = ["canvas", "select"].map((tag) => figure.querySelector(tag));
  let input;

  function showInput() {
    paintCanvas(canvas, input, colours);
    development.loadGrid(input, 0);
    development.showState("paused", "step 0");
  }

  function runProgram() {
    showInput();
    development.startSteps(examples[select.selectedIndex].step_limit);
  }

  function loadExample() {
    input = structuredClone(examples[select.selectedIndex].grid);
    runProgram();
  }

  function paintSites(sites) {
    const value = Number(figure.querySelector("input:checked").value);
    for (const [row, column] of sites) input[row][column] = value;
    showInput();
  }

  trackDrags(canvas, paintSites, runProgram);
  select.addEventListener("change", loadExample);
  figure.querySelector("button").addEventListener("click", runProgram);
  loadExample();
}

document.querySelectorAll(".live").forEach(async (figure) => {
  const data = JSON.parse(figure.querySelector("script").textContent);
  // A module has one grid as its state, so the fragment gives each figure its own instance.
  const url = `data:text/javascript;charset=utf-8,${encodeURIComponent(data.source)}#${figure.id}`;
  const initialize = { wound: initializeWounding, draw: initializeDrawing }[data.name];
  initialize(figure, await import(url), data);
});
