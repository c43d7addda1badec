static inline real limit(real z, real bound)
{
    return z < -bound ? -bound : z > bound ? bound : z;
}
