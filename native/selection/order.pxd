# Sorting by a total order, so that the result depends only on the entries and not on their initial
# arrangement, and the scratch buffers that selection methods use.

from libc.stdint cimport int64_t

ctypedef struct SortEntry:
    double key
    # Higher keys come first, then higher tiebreaks, and then lower indices.
    int64_t tiebreak
    Py_ssize_t index


cdef inline void* get_address(array):
    """Return a pointer to the data of a contiguous NumPy array."""
    return <void*><size_t>array.ctypes.data


cdef inline void* allocate_buffer(list owner, Py_ssize_t count, Py_ssize_t size) except NULL:
    """Return zeroed memory for `count` items of `size` bytes. The list `owner` keeps it alive."""
    cdef bytearray block = bytearray(count * size + 1)
    owner.append(block)
    return <char*>block


cdef inline bint is_before(const SortEntry* first, const SortEntry* second) noexcept nogil:
    """Compare two entries without a branch, since equal keys are frequent and unpredictable."""
    return (first.key > second.key) | (first.key == second.key) & (
        (first.tiebreak > second.tiebreak)
        | (first.tiebreak == second.tiebreak) & (first.index < second.index))


cdef inline void sift_down(SortEntry* heap, Py_ssize_t size, Py_ssize_t index,
                           SortEntry entry) noexcept nogil:
    """Insert `entry` at or below `index`, in a heap whose root comes last in the order."""
    cdef Py_ssize_t child = 2 * index + 1
    while child < size:
        child += child + 1 < size and is_before(&heap[child], &heap[child + 1])
        if not is_before(&entry, &heap[child]):
            break
        heap[index] = heap[child]
        index, child = child, 2 * child + 1
    heap[index] = entry


cdef inline void sort_prefix(SortEntry* entries, Py_ssize_t size,
                             Py_ssize_t count) noexcept nogil:
    """Put the first `count` entries, sorted, in entries[:count]. The rest become undefined."""
    cdef Py_ssize_t index
    cdef SortEntry last
    if not count:
        return
    for index in range(count // 2 - 1, -1, -1):
        sift_down(entries, count, index, entries[index])
    for index in range(count, size):
        if is_before(&entries[index], entries):
            sift_down(entries, count, 0, entries[index])
    for index in range(count - 1, 0, -1):
        last = entries[index]
        entries[index] = entries[0]
        sift_down(entries, index, 0, last)
