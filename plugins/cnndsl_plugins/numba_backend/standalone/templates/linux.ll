; What a library needs of Linux: a look at the processor, memory, and threads.

{% set masks, saved = cpuid %}
attributes #0 = { nounwind {{ '"target-cpu"="x86-64" "target-features"=""' if masks }} }

declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @sched_yield()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @__sched_cpucount(i64, ptr) ; CPU_COUNT, in glibc and in musl
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @sem_init(ptr, i32, i32)
declare i32 @sem_getvalue(ptr, ptr)
declare i32 @sem_post(ptr)
declare i32 @sem_wait(ptr)

define i1 @system.supported() #0 {
{% for (leaf, subleaf, register), mask in masks.items() %}
{% set n, cpuid = loop.index, 'call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"' %}
  %range.{{ n }} = {{ cpuid }}(i32 {{ leaf - leaf % 0x80000000 }}, i32 0)
  %last_leaf.{{ n }} = extractvalue { i32, i32, i32, i32 } %range.{{ n }}, 0
  %has_leaf.{{ n }} = icmp uge i32 %last_leaf.{{ n }}, {{ leaf }}
  %leaf.{{ n }} = {{ cpuid }}(i32 {{ leaf }}, i32 {{ subleaf }})
  %bits.{{ n }} = extractvalue { i32, i32, i32, i32 } %leaf.{{ n }}, {{ register }}
  %found.{{ n }} = and i32 %bits.{{ n }}, {{ mask }}
  %has_bits.{{ n }} = icmp eq i32 %found.{{ n }}, {{ mask }}
  %passes.{{ n }} = and i1 %has_leaf.{{ n }}, %has_bits.{{ n }}
  br i1 %passes.{{ n }}, label %passed.{{ n }}, label %no
passed.{{ n }}:
{% endfor %}
{% if saved %}
  %state = call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)
  %saved = and i32 %state, {{ saved }}
  %are_saved = icmp eq i32 %saved, {{ saved }}
{% endif %}
  ret i1 {{ "%are_saved" if saved else "true" }}
no:
  ret i1 false
}

; Huge pages spare the kernels misses in address translation and in the cache.
define ptr @system.allocate(i64 %bytes) #0 {
  %result = alloca ptr
  %error = call i32 @posix_memalign(ptr %result, i64 {{ 2 ** 21 }}, i64 %bytes)
  %has_failed = icmp ne i32 %error, 0
  br i1 %has_failed, label %fail, label %advise
advise:
  %memory = load ptr, ptr %result
  call i32 @madvise(ptr %memory, i64 %bytes, i32 14) ; MADV_HUGEPAGE
  ret ptr %memory
fail:
  ret ptr null
}

define void @system.release(ptr %memory) #0 {
  call void @free(ptr %memory)
  ret void
}

define i64 @system.threads(i32 %asked) #0 {
  %set = alloca i1024
  store i1024 -1, ptr %set ; which stays, on a machine with more cores than that
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %set)
  %cores = call i32 @__sched_cpucount(i64 128, ptr %set)
  %default = call i32 @llvm.umin.i32(i32 %cores, i32 {{ threads }})
  %is_default = icmp eq i32 %asked, 0
  %count = select i1 %is_default, i32 %default, i32 %asked
  %wide = zext i32 %count to i64
  ret i64 %wide
}

define i32 @system.give_way(ptr, ptr, ptr, i64, i64, i64, i64) #0 {
  call i32 @sched_yield()
  ret i32 0
}

; The handle's `system` is a list of these, from number 1, which ends at one with no handle.
; A semaphore to sleep on, the handle, the thread's number, its pthread_t, and the board to work at.
%Worker = type { [4 x i64], ptr, i64, i64, ptr }
{% macro worker(member) -%}
getelementptr %Worker, ptr %worker, i32 0, i32 {{ ("handle", "number", "thread", "board").index(member) + 1 }}
{%- endmacro %}
{% macro each_worker() %}
  %list.field = {{ field("system") }}
  %list = load ptr, ptr %list.field
  br label %look
look:
  %number = phi i64 [ 1, %start ], [ %next, %continue ]
  %next = add i64 %number, 1
  %worker = getelementptr %Worker, ptr %list, i64 %number
{% endmacro %}

define ptr @serve(ptr %worker) #0 {
  %slot = alloca ptr
  %number.field = {{ worker("number") }}
  %number = load i64, ptr %number.field
  %board.field = {{ worker("board") }}
  br label %sleep
sleep:
  %error = call i32 @sem_wait(ptr %worker)
  %was_signalled = icmp ne i32 %error, 0
  br i1 %was_signalled, label %sleep, label %look
look:
  %board = load atomic ptr, ptr %board.field acquire, align 8
  %is_over = icmp eq ptr %board, null
  br i1 %is_over, label %leave, label %work
work:
  {{ enter("work", "%board", "%number", patience) }}
  br label %sleep
leave:
  ret ptr null
}

define i1 @system.start(ptr %handle, i64 %threads) #0 {
  %count = add i64 %threads, 1
  %new = call ptr @calloc(i64 %count, i64 64)
  %new.field = {{ field("system") }}
  store ptr %new, ptr %new.field
  %has_none = icmp eq ptr %new, null
  br i1 %has_none, label %fail, label %start
start:
{{ each_worker() }}
  %is_done = icmp eq i64 %number, %threads
  br i1 %is_done, label %done, label %create
create:
  call i32 @sem_init(ptr %worker, i32 0, i32 0)
  %number.field = {{ worker("number") }}
  store i64 %number, ptr %number.field
  %thread.field = {{ worker("thread") }}
  %error = call i32 @pthread_create(ptr %thread.field, ptr null, ptr @serve, ptr %worker)
  %has_failed = icmp ne i32 %error, 0
  br i1 %has_failed, label %undo, label %continue
continue:
  %handle.field = {{ worker("handle") }}
  store ptr %handle, ptr %handle.field
  br label %look
done:
  ret i1 true
undo:
  call void @system.stop(ptr %handle)
  br label %fail
fail:
  ret i1 false
}

define void @system.wake(ptr %handle) #0 {
  %waiting.slot = alloca i32
  %chosen.field = {{ field("board") }}
  %board = load ptr, ptr %chosen.field
  %is_alone = icmp eq ptr %board, null
  br i1 %is_alone, label %done, label %start
start:
  %threads = load i64, ptr %board
{{ each_worker() }}
  %is_done = icmp eq i64 %number, %threads
  br i1 %is_done, label %done, label %tell
tell:
  %board.field = {{ worker("board") }}
  store atomic ptr %board, ptr %board.field seq_cst, align 8
  call i32 @sem_getvalue(ptr %worker, ptr %waiting.slot)
  %waiting = load i32, ptr %waiting.slot
  %is_rung = icmp sgt i32 %waiting, 0
  br i1 %is_rung, label %continue, label %ring
ring:
  call i32 @sem_post(ptr %worker)
  br label %continue
continue:
  br label %look
done:
  ret void
}

define void @system.stop(ptr %handle) #0 {
start:
{{ each_worker() }}
  %handle.field = {{ worker("handle") }}
  %its_handle = load ptr, ptr %handle.field
  %is_done = icmp eq ptr %its_handle, null
  br i1 %is_done, label %done, label %continue
continue:
  %board.field = {{ worker("board") }}
  store atomic ptr null, ptr %board.field seq_cst, align 8
  call i32 @sem_post(ptr %worker)
  %thread.field = {{ worker("thread") }}
  %thread = load i64, ptr %thread.field
  call i32 @pthread_join(i64 %thread, ptr null)
  br label %look
done:
  call void @free(ptr %list)
  ret void
}
