models:
  digits: ../../models/digits/model.onnx

fields:
  images_read: int32

kernels:
  add:
    parameters:
      x: float32[n]
      amount: float32
    returns:
      first: float32
    threads: n
    source: void main() { x[index] += amount; if (index == 0) first = x[0]; }

  normalise:
    parameters:
      levels: int32[n, 8, 8]
      image: float32[n, 1, 8, 8]
      scale: float32
    threads: n * 64
    source: void main() { image[index] = levels[index] * scale; }

  choose:
    parameters:
      probabilities: float32[n, classes]
      digit: int32[n]
      confidence: float32[n]
    threads: n
    source: |
      void main() {
        atomicAdd(images_read, 1);
        for (int i = 0; i < classes; ++i) {
          if (probabilities[index * classes + i] <= confidence[index]) continue;
          confidence[index] = probabilities[index * classes + i];
          digit[index] = i;
        }
      }

graphs:
  read_digits:
    parameters:
      levels: int32[n, 8, 8]
      scale: float32
    locals:
      image: float32[n, 1, 8, 8]
      probabilities: float32[n, 10]
    returns:
      digit: int32[n]
      confidence: float32[n]
    calls:
      - normalise: [levels, image, scale]
      - digits: {image: image, probabilities: probabilities}
      - choose: [probabilities, digit, confidence]

  twice:
    parameters:
      x: float32[n]
      amount: float32
    calls:
      - repeat: 2
        calls:
          - add: [x, amount]

  nested:
    parameters:
      x: float32[n]
      outer: int32
    calls:
      - repeat: outer
        calls:
          - add: [x, 1]
          - repeat: 3
            calls:
              - twice: {x: x, amount: 0.5}
