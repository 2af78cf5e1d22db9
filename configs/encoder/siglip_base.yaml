name: siglip_base
