// Draws on a pad, and shows what the network makes of it. README.md says how to make net.js.

const $ = (id) => document.getElementById(id);
const [pad, seen] = ["pad", "seen"].map((id) => $(id).getContext("2d", { willReadFrequently: true }));
const SIDE = pad.canvas.width;

const net = await import("./net.js").then((module) => module.load()).catch((error) => {
  $("answer").textContent = `The network did not load: compile it as in README.md. ${error.message}`;
  throw error;
});
const { classes, activation } = net.outputs[0];
const [height, width] = net.inputs[0].shape;
Object.assign(seen.canvas, { width, height });

const rows = classes.map((name) => {
  const row = $("classes").insertRow();
  row.innerHTML = '<th scope="row"></th><td><progress aria-hidden="true"></progress></td><td></td>';
  row.cells[0].textContent = name;
  return row;
});

function softmax(scores) {
  const powers = scores.map((score) => Math.exp(score - Math.max(...scores)));
  const total = powers.reduce((a, b) => a + b);
  return powers.map((power) => power / total);
}

// The pad in grey, with each square of it averaged into one pixel. Browsers' own resizing blurs.
function shrunk() {
  const { data } = pad.getImageData(0, 0, SIDE, SIDE);
  const [sums, step] = [new Float32Array(height * width), SIDE / width];
  for (let at = 0; at < SIDE * SIDE; at++) {
    sums[Math.floor(at / SIDE / step) * width + Math.floor((at % SIDE) / step)] += data[4 * at];
  }
  return Uint8ClampedArray.from(sums, (sum) => sum / step ** 2);
}

function answer() {
  const pixels = shrunk();
  const output = net.run(pixels);

  const colours = Uint8ClampedArray.from([...pixels].flatMap((grey) => [grey, grey, grey, 255]));
  seen.putImageData(new ImageData(colours, width), 0, 0);
  const isBlank = pixels.every((grey) => grey === pixels[0]);
  const chances = isBlank ? output.fill(0) : activation ? output : softmax(output);
  const percents = Array.from(chances, (chance) => `${Math.round(100 * chance)}%`);
  rows.forEach((row, at) => {
    row.querySelector("progress").value = chances[at];
    row.cells[2].textContent = percents[at];
  });
  const best = chances.indexOf(Math.max(...chances));
  $("answer").textContent = isBlank ? "Draw, or pick a picture" : `${classes[best]}, ${percents[best]}`;
}

function fill(colour, operation = "source-over") {
  Object.assign(pad, { fillStyle: colour, globalCompositeOperation: operation });
  pad.fillRect(0, 0, SIDE, SIDE);
  pad.globalCompositeOperation = "source-over";
  answer();
}
const clear = ($("clear").onclick = () => fill("black"));
const invert = ($("invert").onclick = () => fill("white", "difference"));

// Drawing, by a pointer or by keys

const pen = { x: SIDE / 2, y: SIDE / 2, isDown: false };
Object.assign(pad, { strokeStyle: "#ddd", lineWidth: 0.12 * SIDE, lineCap: "round" });

function movePen(x, y) {
  if (pen.isDown) {
    pad.stroke(new Path2D(`M ${pen.x} ${pen.y} L ${x + 0.01} ${y}`)); // never empty, so a tap is a dot
    answer();
  }
  Object.assign(pen, { x, y });
  const [left, top] = [x, y].map((place) => `${(100 * place) / SIDE}%`);
  Object.assign($("pen").style, { left, top, background: pen.isDown ? "#ffb000" : "" });
}

function setPen(isDown) {
  pen.isDown = isDown;
  movePen(pen.x, pen.y);
}

function follow({ offsetX, offsetY }) {
  const scale = SIDE / pad.canvas.clientWidth;
  movePen(offsetX * scale, offsetY * scale);
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const inside = (place) => Math.min(Math.max(place, 0), SIDE);

const listeners = {
  pointerdown(event) {
    pen.isDown = false;
    follow(event);
    pad.canvas.setPointerCapture(event.pointerId);
    setPen(true);
  },
  pointermove: (event) => pad.canvas.hasPointerCapture(event.pointerId) && follow(event),
  lostpointercapture: () => setPen(false),
  keydown(event) {
    const [across, down] = ARROWS[event.key] ?? [];
    if (event.key === " ") setPen(!pen.isDown);
    else if (across === undefined) return;
    else movePen(inside(pen.x + (across * SIDE) / 14), inside(pen.y + (down * SIDE) / 14));
    event.preventDefault();
  },
};
for (const each of Object.entries(listeners)) pad.canvas.addEventListener(...each);

// A picture, made to look like Fashion-MNIST's: grey, whole, centred, and light on black

function place(picture) {
  const scale = SIDE / Math.max(picture.width, picture.height);
  const [across, down] = [picture.width, picture.height].map((side) => Math.round(side * scale) || 1);
  const [left, top] = [across, down].map((side) => (SIDE - side) >> 1);
  fill("white"); // what shows through a transparent picture
  pad.imageSmoothingQuality = "high";
  pad.imageSmoothingEnabled = scale < 1; // a small picture keeps its very pixels
  pad.drawImage(picture, left, top, across, down);
  fill("black", "saturation");

  const corners = [left, left + across - 1].flatMap((x) => [[x, top], [x, top + down - 1]]);
  const ground = corners.reduce((sum, at) => sum + pad.getImageData(...at, 1, 1).data[0], 0) / 4;
  const kept = pad.getImageData(left, top, across, down);
  fill(ground > 127 ? "white" : "black");
  pad.putImageData(kept, left, top);
  if (ground > 127) invert();
  else answer();
}

$("pick").onclick = () => $("file").click();
$("file").onchange = async () => {
  const [file] = $("file").files;
  $("file").value = ""; // so that it can be picked again
  await createImageBitmap(file).then(place, () => {
    $("answer").textContent = `This browser cannot read ${file.name} as a picture`;
  });
};

clear();
setPen(false);
