; What a library needs of WebAssembly: memory, which goes when the instance does. It has one thread.

attributes #0 = { nounwind }

declare i32 @llvm.wasm.memory.grow.i32(i32, i32)

define i1 @system.supported() {
  ret i1 true ; or the module would not have loaded
}

define ptr @system.allocate(i64 %bytes) {
  %whole = lshr i64 %bytes, 16
  %narrow = trunc i64 %whole to i32
  %pages = add i32 %narrow, 1
  %first = call i32 @llvm.wasm.memory.grow.i32(i32 0, i32 %pages)
  %has_failed = icmp eq i32 %first, -1
  %start = shl i32 %first, 16
  %address = select i1 %has_failed, i32 0, i32 %start
  %memory = inttoptr i32 %address to ptr
  ret ptr %memory
}

define i64 @system.threads(i32) { ret i64 1 }
define i1 @system.start(ptr, i64) { ret i1 true }
define i32 @system.give_way(ptr, ptr, ptr, i64, i64, i64, i64) { ret i32 0 }
define void @system.wake(ptr) { ret void }
define void @system.stop(ptr) { ret void }
define void @system.release(ptr) { ret void }
