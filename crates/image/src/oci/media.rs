//! Media types.

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const PLAIN_LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
pub const GZIP_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
pub const ZSTD_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+zstd";

pub const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";

/// What a registry serves under `manifests/`.
pub const DOCUMENTS: [&str; 4] = [
    INDEX,
    MANIFEST,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
];

/// OCI's plain name for a layer's type. `None` if it is no layer of files, or is encrypted.
pub fn of_layer(media_type: &str) -> Option<&'static str> {
    let families = [
        "application/vnd.oci.image.layer.v1.tar",
        "application/vnd.oci.image.layer.nondistributable.v1.tar",
        "application/vnd.docker.image.rootfs.diff.tar",
        "application/vnd.docker.image.rootfs.foreign.diff.tar",
    ];
    match families.iter().find_map(|family| media_type.strip_prefix(family))? {
        "" => Some(PLAIN_LAYER),
        "+gzip" | ".gzip" => Some(GZIP_LAYER),
        "+zstd" | ".zstd" => Some(ZSTD_LAYER),
        _ => None,
    }
}
