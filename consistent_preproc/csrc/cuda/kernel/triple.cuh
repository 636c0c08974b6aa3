// Three channels, with arithmetic on all of them at once.
#pragma once

template <class T>
struct triple {
    T r, g, b;

    template <class U>
    triple<U> as() const {
        return {(U)r, (U)g, (U)b};
    }
    // By comparing, since an index would put the triple into slow memory.
    T operator[](int channel) const { return channel == 0 ? r : channel == 1 ? g : b; }
    triple operator+(triple other) const { return {r + other.r, g + other.g, b + other.b}; }
    triple operator-(triple other) const { return {r - other.r, g - other.g, b - other.b}; }
    triple operator*(T factor) const { return {r * factor, g * factor, b * factor}; }
    triple operator>>(int bits) const { return {r >> bits, g >> bits, b >> bits}; }
};

typedef triple<int32_t> color;
typedef triple<float> reals;

// a * factor + addend, rounded once. Nothing else is fused: the kernel is compiled with --fmad=false.
static inline reals fuse(reals a, float factor, reals addend) {
    return {fmaf(a.r, factor, addend.r), fmaf(a.g, factor, addend.g), fmaf(a.b, factor, addend.b)};
}

static inline color round_to_bytes(color sum, int bits) {
    return {cp_round_to_byte(sum.r, bits), cp_round_to_byte(sum.g, bits), cp_round_to_byte(sum.b, bits)};
}

// Half to even.
static inline color nearest_bytes(reals value) {
    return round_to_bytes({__float2int_rn(value.r), __float2int_rn(value.g), __float2int_rn(value.b)}, 0);
}
