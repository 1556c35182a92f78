{% set net, NET = library.prefix, library.prefix | upper %}
{% macro describe(kind, ports) %}
{% for port in ports %}
{% set number = loop.index0 if ports[1:] else "" %}
{% set NAME = NET ~ "_" ~ kind | upper ~ number %}

/* {{ kind }}s[{{ loop.index0 }}] is `{{ text(port.name) }}`: float[batch]{% for size in port.shape %}[{{ size }}]{% endfor %}.
{% for note in port.notes %}
 * {{ text(note) }}
{% endfor %}
 */
#define {{ NAME }}_SIZE {{ port.size }} /* floats for each sample */
{% for axis, size in port.axes.items() %}
#define {{ NAME }}_{{ axis | upper }} {{ size }}
{% endfor %}
{% if kind == "output" %}
#define {{ NAME }}_IS_PROBABILITY {{ 1 if port.activation else 0 }} /* whether all of it is from a softmax or sigmoid */
{% endif %}
{% if port.classes %}
#define {{ NAME }}_CLASSES {{ port.classes | length }}
static const char *const {{ net }}_output{{ number }}_classes[] = { /* in UTF-8 */
{% for name in port.classes %}
    "{{ text(name) }}",
{% endfor %}
};
{% endif %}
{% endfor %}
{% endmacro %}
/* {{ notice }}
 *
 * {{ text(network) }} in {{ library.precision }}, for Linux on {{ library.processor }}. It gives what `model(x)` gives.
{% if is_untrained %}
 * THE NETWORK IS UNTRAINED: its weights are initial values.
{% endif %}
 * Arrays are dense, with the channels last.
 */
#ifndef CNNDSL_{{ net }}_H
#define CNNDSL_{{ net }}_H
{{ describe("input", inputs) }}{{ describe("output", outputs) }}
#ifdef __cplusplus
extern "C" {
#endif

typedef struct {{ net }}_model {{ net }}_model;

/* 1 if this processor has every instruction that the library uses, and else 0. */
int {{ net }}_supported(void);

/* Takes all the memory that the handle will need, and starts `threads` - 1 threads. The library
{% if library.threads > 1 %}
 * is tuned for 1 and for {{ library.threads }}; 0 stands for that, or for the cores if they are fewer.
{% else %}
 * is tuned for 1, which 0 stands for, and gives others no work: for that, compile with `--threads`.
{% endif %}
 * Gives NULL if the processor is not supported, `threads` is not from 0 to {{ most_threads }}, or memory or
 * threads run out. One caller at a time may use a handle; any number of handles may run at once.
 */
{{ net }}_model *{{ net }}_create(int threads);

/* Runs `batch` samples, from 1 up. No output may overlap another array. Gives one of these. */
#define {{ NET }}_OK 0
#define {{ NET }}_BAD_ARGUMENT 1 /* a null or misaligned pointer, or no samples; nothing is written */
#define {{ NET }}_BAD_INDEX 2    /* an embedding has no such index; the outputs mean nothing */
int {{ net }}_run({{ net }}_model *model, int batch, const float *const inputs[{{ inputs | length }}], float *const outputs[{{ outputs | length }}]);

/* Stops the handle's threads and frees it. NULL is allowed. */
void {{ net }}_destroy({{ net }}_model *model);

#ifdef __cplusplus
}
#endif
#endif
