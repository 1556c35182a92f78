; The library's public functions. The work is in kernels/handle.py and kernels/schedule.py.
; The system's template gives the functions named `system.…`, and the attributes #0, which keep
; this code to instructions that every processor has.

{% macro field(name) -%} getelementptr i8, ptr %handle, i32 {{ offset(name) }} {%- endmacro %}
{% macro store(at, value) %}
  %at.{{ at }} = getelementptr i8, ptr %handle, i32 {{ at }}
  store i64 {{ value }}, ptr %at.{{ at }}
{% endmacro %}
{% macro code(kernel) -%} ptrtoint (ptr @{{ symbol_of(kernel) }} to i64) {%- endmacro %}
{% macro enter(kernel, record, a=0, b=0, c=0) -%}
  call i32 @{{ symbol_of(kernel) }}(ptr %slot, ptr %slot, ptr {{ record }}, i64 {{ a }}, i64 {{ b }}, i64 {{ c }}, i64 0)
{%- endmacro %}

{% for kernel in kernels %}
declare i32 @{{ symbol_of(kernel) }}(ptr, ptr, ptr, i64, i64, i64, i64)
{% endfor %}

{% set head, rest = "[%d x i8]" % (mark | length), "[%d x i8]" % (image_bytes - mark | length) %}
@image = constant { {{ head }}, {{ rest }} } { {{ head }} c"{{ mark }}", {{ rest }} zeroinitializer }, align 64
@zeros = global [{{ zeros }} x i32] zeroinitializer, align 64

{% include system ~ ".ll" %}

define i32 @{{ prefix }}_supported() #0 {
  %is_supported = call i1 @system.supported()
  %answer = zext i1 %is_supported to i32
  ret i32 %answer
}

define ptr @{{ prefix }}_create(i32 %asked) #0 {
  %slot = alloca ptr
  %is_supported = call i1 @system.supported()
  %is_allowed = icmp ule i32 %asked, {{ most_threads }}
  %can_run = and i1 %is_supported, %is_allowed
  br i1 %can_run, label %allocate, label %fail
allocate:
  %threads = call i64 @system.threads(i32 %asked)
  %for_threads = mul i64 %threads, {{ thread_bytes }}
  %bytes = add i64 %for_threads, {{ fixed_bytes }}
  %handle = call ptr @system.allocate(i64 %bytes)
  %has_none = icmp eq ptr %handle, null
  br i1 %has_none, label %fail, label %open
open:
  ; To a kernel, an address counts cells of 4 bytes.
  %handle.byte = ptrtoint ptr %handle to i64
  %handle.cell = lshr i64 %handle.byte, 2
  %image = lshr i64 ptrtoint (ptr @image to i64), 2
  %zeros = lshr i64 ptrtoint (ptr @zeros to i64), 2
  %is_alone = icmp eq i64 %threads, 1
  %table = select i1 %is_alone, i64 {{ choices[0] }}, i64 {{ choices[1] }}
  %choices = add i64 %image, %table
  %bases = add i64 %handle.cell, {{ handle_bytes // 4 }}
  %boards = add i64 %handle.cell, {{ head_bytes // 4 }}
  %status = add i64 %handle.cell, {{ offset("status") // 4 }}
{% for name in ("threads", "choices", "bases", "boards") %}
{{ store(offset(name), "%" ~ name) }}
{% endfor %}
{% for kernel in job %}
{{ store(offset(kernel), code(kernel)) }}
{% endfor %}
{{ store(handle_bytes + 8 * handle.IMAGE, "%image") }}
{{ store(handle_bytes + 8 * handle.ZEROS, "%zeros") }}
{{ store(handle_bytes + 8 * handle.STATUS, "%status") }}
{% for kernel in planned %}
{{ store(handle_bytes + 8 * (handle.FIRST_KERNEL + loop.index0), code(kernel)) }}
{% endfor %}
  {{ enter("open_handle", "%handle", "ptrtoint (ptr @system.give_way to i64)") }}
  %has_started = call i1 @system.start(ptr %handle, i64 %threads)
  br i1 %has_started, label %done, label %undo
done:
  ret ptr %handle
undo:
  call void @system.release(ptr %handle)
  br label %fail
fail:
  ret ptr null
}

define i32 @{{ prefix }}_run(ptr %handle, i32 %batch, ptr %inputs, ptr %outputs) #0 {
  %slot = alloca ptr
  %arrays = alloca [{{ inputs + outputs }} x i64]
  %is_empty = icmp sle i32 %batch, 0
  br i1 %is_empty, label %refuse, label %has.batch
has.batch:
{% for name in ("handle", "inputs", "outputs") %}
  %no.{{ name }} = icmp eq ptr %{{ name }}, null
  br i1 %no.{{ name }}, label %refuse, label %has.{{ name }}
has.{{ name }}:
{% endfor %}
{% for n in range(inputs + outputs) %}
  %given.{{ n }} = getelementptr ptr, ptr {{ "%%inputs, i32 %d" % n if n < inputs else "%%outputs, i32 %d" % (n - inputs) }}
  %array.{{ n }} = load ptr, ptr %given.{{ n }}
  %address.{{ n }} = ptrtoint ptr %array.{{ n }} to i64
  %place.{{ n }} = getelementptr i64, ptr %arrays, i32 {{ n }}
  store i64 %address.{{ n }}, ptr %place.{{ n }}
  %odd.{{ n }} = and i64 %address.{{ n }}, 3
  %is_odd.{{ n }} = icmp ne i64 %odd.{{ n }}, 0
  %is_null.{{ n }} = icmp eq i64 %address.{{ n }}, 0
  %is_bad.{{ n }} = or i1 %is_odd.{{ n }}, %is_null.{{ n }}
  br i1 %is_bad.{{ n }}, label %refuse, label %has.{{ n }}
has.{{ n }}:
{% endfor %}
  %images = zext i32 %batch to i64
  {{ enter("choose_plan", "%handle", "%images") }}
  call void @system.wake(ptr %handle)
  %board.field = {{ field("board") }}
  %board = load i64, ptr %board.field
  %table = ptrtoint ptr %arrays to i64
  {{ enter("run", "%handle", "%table", "%images", "%board") }}
  %status.field = {{ field("status") }}
  %status = load i64, ptr %status.field
  %is_fine = icmp eq i64 %status, 0
  %code = select i1 %is_fine, i32 0, i32 2
  ret i32 %code
refuse:
  ret i32 1
}

define void @{{ prefix }}_destroy(ptr %handle) #0 {
  %is_null = icmp eq ptr %handle, null
  br i1 %is_null, label %done, label %close
close:
  call void @system.stop(ptr %handle)
  call void @system.release(ptr %handle)
  br label %done
done:
  ret void
}
