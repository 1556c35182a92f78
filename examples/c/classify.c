/* Names the class of each picture. README.md has the commands that build it. */
#include <math.h>
#include <stdio.h>

#define STB_IMAGE_IMPLEMENTATION
#include <stb/stb_image.h>

#include "net.h"

enum { HEIGHT = NET_INPUT_HEIGHT, WIDTH = NET_INPUT_WIDTH, CHANNELS = NET_INPUT_CHANNELS };
static float input[HEIGHT][WIDTH][CHANNELS], output[NET_OUTPUT_SIZE];

/* One channel of a pixel that ends in its alpha, laid on white. */
static float on_white(const unsigned char *pixel, long c) {
    return 255 - (255 - pixel[c]) * pixel[CHANNELS] / 255.0f;
}

/* Stretches a picture to the input: each pixel is the mean of those that it covers, 0 to 255. */
static void fit(const unsigned char *picture, long height, long width) {
    for (long y = 0; y < HEIGHT; y++)
        for (long x = 0; x < WIDTH; x++)
            for (long c = 0; c < CHANNELS; c++) {
                double sum = 0, count = 0;
                for (long row = y * height / HEIGHT; row * HEIGHT < (y + 1) * height; row++)
                    for (long column = x * width / WIDTH; column * WIDTH < (x + 1) * width; column++)
                        sum += on_white(picture + (row * width + column) * (CHANNELS + 1), c), count++;
                input[y][x][c] = sum / count;
            }
}

static int classify(net_model *model, const char *path) {
    int width, height;
    unsigned char *picture = stbi_load(path, &width, &height, NULL, CHANNELS + 1);
    if (!picture) return fprintf(stderr, "%s: %s\n", path, stbi_failure_reason()), 1;
    fit(picture, height, width);
    stbi_image_free(picture);

    if (net_run(model, 1, (const float *[]){&input[0][0][0]}, (float *[]){output})) return 1;

    int best = 0;
    for (int each = 0; each < NET_OUTPUT_SIZE; each++)
        if (output[each] > output[best]) best = each;
    float total = 0; /* of a softmax, which turns scores into probabilities */
    for (int each = 0; each < NET_OUTPUT_SIZE; each++) total += expf(output[each] - output[best]);
    float probability = NET_OUTPUT_IS_PROBABILITY ? output[best] : 1 / total;
#ifdef NET_OUTPUT_CLASSES
    printf("%s: %s (%.1f%%)\n", path, net_output_classes[best], 100 * probability);
#else
    printf("%s: class %d (%.1f%%)\n", path, best, 100 * probability);
#endif
    return 0;
}

int main(int count, char **words) {
    if (count < 2) return fputs("usage: classify PICTURE...\n", stderr), 2;
    net_model *model = net_create(1);
    if (!model) {
        fputs(net_supported() ? "out of memory\n" : "compiled for another processor\n", stderr);
        return 1;
    }
    int failed = 0;
    for (int each = 1; each < count; each++) failed |= classify(model, words[each]);
    net_destroy(model);
    return failed;
}
