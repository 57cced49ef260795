# Scratch memory that a kernel reuses from one curve to the next.

cdef struct Buffer:
    void* memory
    size_t size


cdef void* reserve(Buffer* buffer, Py_ssize_t count, size_t size) except NULL nogil:
    """Room for `count` items, aligned for lanes. What the buffer held before is lost."""
    cdef size_t wanted = count * size + 64
    if wanted > buffer.size:
        PyMem_RawFree(buffer.memory)
        buffer.memory, buffer.size = NULL, 0
        buffer.memory = PyMem_RawMalloc(wanted)
        if buffer.memory == NULL:
            with gil:
                raise MemoryError
        buffer.size = wanted
    return <void*>((<size_t>buffer.memory + 63) & ~<size_t>63)


cdef inline lanes* zeroed_lanes(Buffer* buffer, Py_ssize_t count) except NULL nogil:
    return <lanes*>memset(reserve(buffer, count, sizeof(lanes)), 0, count * sizeof(lanes))


cdef void release(Buffer* buffers, size_t bytes_of_buffers) noexcept nogil:
    cdef size_t i
    for i in range(bytes_of_buffers // sizeof(Buffer)):
        PyMem_RawFree(buffers[i].memory)
