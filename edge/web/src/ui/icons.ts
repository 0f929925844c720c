import {
  Aperture,
  ArrowLeft,
  Box,
  BrickWall,
  CameraOff,
  Crop,
  Download,
  Ellipsis,
  Footprints,
  ImageUp,
  Info,
  KeyRound,
  LocateFixed,
  MapPin,
  Moon,
  MoveHorizontal,
  Pencil,
  Rotate3d,
  Ruler,
  Scan,
  Smartphone,
  Snail,
  Sparkles,
  Trash,
  TriangleAlert,
  WifiOff,
  X,
} from "lucide-static";

const ICONS = {
  ar: Box,
  back: ArrowLeft,
  close: X,
  crop: Crop,
  dark: Moon,
  download: Download,
  home: LocateFixed,
  improve: Sparkles,
  info: Info,
  key: KeyRound,
  lens: Aperture,
  lost: MapPin,
  measure: Ruler,
  more: Ellipsis,
  noCamera: CameraOff,
  offline: WifiOff,
  orbit: Rotate3d,
  phone: Smartphone,
  remove: Trash,
  rename: Pencil,
  scan: Scan,
  sideways: MoveHorizontal,
  slow: Snail,
  texture: BrickWall,
  upload: ImageUp,
  walk: Footprints,
  warning: TriangleAlert,
};

export type IconName = keyof typeof ICONS;

export function icon(name: IconName): Element {
  const drawing = new DOMParser().parseFromString(ICONS[name].trim(), "image/svg+xml").documentElement;
  drawing.setAttribute("aria-hidden", "true");
  return drawing;
}
